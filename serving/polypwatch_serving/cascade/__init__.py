"""The stages of the cascade, as NumPy functions that know nothing of Triton."""
