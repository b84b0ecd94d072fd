"""Resizing, written once for the client, the server and training."""

import cv2

from polypwatch.contract import Array


def resize(image: Array, width: int, height: int) -> Array:
    """Resize without aliasing. Exact halvings are several times faster than one INTER_AREA."""
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        half = image.shape[1] // 2, image.shape[0] // 2
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def bound(image: Array, longest_side: int) -> Array:
    """Shrink an image to fit `longest_side`, keeping its shape. It is never enlarged."""
    height, width = image.shape[:2]
    scale = longest_side / max(height, width)
    if scale >= 1:
        return image
    return resize(image, max(1, round(width * scale)), max(1, round(height * scale)))
