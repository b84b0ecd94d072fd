"""A generated site: discs on a wall, whose colour is their class."""

import cv2
import numpy as np

from polypwatch_training.data.manifest import Box, Frame, Manifest

FIVE_CLASSES = ("I", "II", "IIIa", "IIIb", "IIo")
_COLOURS = [(230, 230, 230), (20, 20, 90), (150, 30, 150), (40, 230, 240), (160, 140, 30)]
SIDE = 96


def make_site(folder, counts=(("train", 120), ("val", 80), ("test", 40))):
    rng, frames = np.random.default_rng(0), []
    for split, count in counts:
        for index in range(count):
            wall = cv2.resize(rng.normal(0, 9, (24, 24)), (SIDE, SIDE))[..., None] + (90, 110, 200)
            boxes, quality = (), "clear"
            if index % 8 < 5:
                radius = int(rng.integers(12, 22))
                x, y = rng.integers(radius + 6, SIDE - radius - 6, 2).tolist()
                cv2.circle(wall, (x, y), radius, _COLOURS[index % 8], -1)
                xyxy = x - radius, y - radius, x + radius, y + radius
                boxes = (Box(xyxy=xyxy, label=FIVE_CLASSES[index % 8]),)
            elif index % 8 == 7:
                wall, quality = wall * (0.2, 1.1, 0.75), "feces"
            file = folder / f"{split}{index}.png"
            cv2.imwrite(str(file), wall.clip(0, 255).astype(np.uint8))
            labels = {"boxes": boxes, "quality": quality, "split": split}
            frames.append(Frame(file=file, source="site", group=f"{split}{index // 2}", **labels))
    manifest = Manifest(frames=tuple(frames))
    manifest.save(folder / "manifest.json")
    return manifest
