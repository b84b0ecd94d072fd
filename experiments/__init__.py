"""The measurements behind the model card's choices. Run each as `python -m experiments.NAME DATA`.

Choices are made on `val`, so that is what these report, unless they say otherwise.
"""
