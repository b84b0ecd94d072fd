"""A folder of labelled frames that a test fills, and imports."""

import cv2
import numpy as np

from polypwatch_training.data.manifest import Manifest
from polypwatch_training.data.sources import Source, add_source

BOX = (40, 20, 120, 80)
IMAGE = np.full((100, 200, 3), (90, 110, 200), np.uint8)


class Folder:
    def __init__(self, path):
        self.path, self.manifest = path / "set", path / "manifest.json"

    def put(self, name, content=IMAGE):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            file.write_bytes(content.encode())
        else:
            cv2.imwrite(str(file), content)
        return file

    def load(self, kind, **options):
        add_source(self.manifest, Source(kind, self.path, "set", **options))
        return Manifest.load(self.manifest)

    def boxes(self, kind, **options):
        frames = self.load(kind, **options).frames
        return [f.boxes and [(*map(round, b.xyxy), b.label) for b in f.boxes] for f in frames]
