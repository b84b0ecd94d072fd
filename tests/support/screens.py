"""Generated screens: an endoscope's picture among panels and a patient's name."""

from dataclasses import dataclass

import cv2
import numpy as np

from polypwatch import Rect

LINES = ["DOE, JANE MARY", "1961-04-12 F", "ID 0012345678", "Dr. Example", "ROOM 3 10:42:07"]
PANELS = [
    (0, 0, 0), (16, 16, 16), (16, 18, 24), (80, 30, 10), (110, 50, 20), (40, 40, 40),
    (128, 128, 128), (200, 200, 200), (255, 255, 255), (20, 30, 140), (40, 120, 220),
    (90, 110, 200), (40, 110, 40),
]  # fmt: skip
SIZES = [(1920, 1080), (1280, 720), (1280, 1024), (720, 576)]


@dataclass
class Layout:
    size: tuple = (1920, 1080)
    rect: Rect = Rect(550, 0, 1350, 1080)  # noqa: RUF009
    shape: str = "octagon"
    panel: tuple = (0, 0, 0)
    gradient: float = 0
    boxes: int = 0
    """Smaller panels of other colours."""
    noise: float = 0
    text_scale: float = 1.4
    bold: bool = False
    jpeg_quality: int = 0

    @classmethod
    def random(cls, rng):
        width, height = SIZES[rng.integers(len(SIZES))]
        down = int(height * rng.uniform(0.65, 1))
        across = int(min(down * rng.uniform(1, 1.25), 0.76 * width))
        x = int((width - across) * rng.choice([0, 0.5, 0.9, 1]))
        y = int((height - down) * rng.choice([0, 0.5, 1]))
        usual = PANELS[rng.integers(len(PANELS))]
        return cls(
            size=(width, height),
            rect=Rect(x, y, across, down),
            shape=rng.choice(["octagon", "octagon", "round", "square"]),
            panel=usual if rng.random() < 0.7 else tuple(rng.integers(0, 256, 3)),
            gradient=rng.choice([0, 0, 0, 50]),
            noise=rng.choice([0, 0, 2, 5, 12]),
            boxes=rng.choice([0, 0, 5]),
            text_scale=height / 1080 * rng.uniform(0.7, 2),
            bold=rng.random() < 0.3,
            jpeg_quality=int(rng.choice([0, 0, 75])),
        )

    def mask(self):
        """True on the picture."""
        y, x = np.ogrid[-1 : 1 : self.rect.height * 1j, -1 : 1 : self.rect.width * 1j]
        shapes = {"octagon": abs(x) + abs(y) < 1.62, "round": x**2 + y**2 < 1, "square": x + y < 9}
        mask = np.zeros(self.size[::-1], bool)
        self.rect.crop(mask)[:] = shapes[self.shape]
        return mask

    def text(self):
        """True on the strokes. Text fills all that is not picture, up to its rim and corners."""
        width, height = self.size
        thickness = max(1, round(self.text_scale * (3.5 if self.bold else 2)))
        strokes = np.zeros((height, width), np.uint8)
        for row, y in enumerate(
            range(int(30 * self.text_scale), height, int(42 * self.text_scale))
        ):
            line = "   ".join([LINES[row % len(LINES)]] * 12)
            cv2.putText(strokes, line, (8, y), 0, self.text_scale, 1, thickness)
        margin = np.ones((2 * (height // 90) + 1,) * 2, np.uint8)
        return (strokes > 0) & (cv2.dilate(self.mask().astype(np.uint8), margin) == 0)

    def show(self, tissue, seed=0):
        """The screen, with `tissue` stretched over the picture."""
        width, height = self.size
        rows = np.linspace(0, self.gradient, height)[:, None, None] + self.panel
        screen = np.repeat(rows.clip(0, 255).astype(np.uint8), width, axis=1)
        rng = np.random.default_rng(self.size)
        for _ in range(self.boxes):
            (x, y), (across, down) = (
                rng.uniform([[0, 0], [0.1, 0.1]], [[0.9, 0.9], [0.3, 0.3]]) * self.size
            )
            screen[int(y) : int(y + down), int(x) : int(x + across)] = rng.integers(0, 200, 3)
        screen[self.text()] = 0 if np.mean(self.panel) > 130 else 255
        if self.noise:
            cv2.setRNGSeed(seed)
            noise = cv2.randn(np.empty(screen.shape, np.int16), (0,) * 3, (float(self.noise),) * 3)
            screen = cv2.add(screen, noise, dtype=cv2.CV_8U)
        inside = self.rect.crop(self.mask())[..., None]
        np.copyto(self.rect.crop(screen), cv2.resize(tissue, self.rect[2:]), where=inside)
        if self.jpeg_quality:
            _, jpeg = cv2.imencode(".jpg", screen, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])
            screen = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
        return screen


def kept(picture, region):
    """The share of a region of the screen, given as booleans, that cutting out `picture` keeps."""
    if picture is None:
        return 0.0
    return picture.cut(region.astype(np.uint8), longest_side=10_000).sum() / region.sum()
