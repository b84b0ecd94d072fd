"""Training batches, made with torch on the device that trains. All augmentation is here.

Images are float BGR from 0 to 255, `[batch, 3, side, side]`. Positions run from -1 to 1.
"""
