"""The pictures that the detector is shown, from plain ones to hard ones."""

from collections.abc import Sequence

from numpy.random import Generator

from polypwatch_training.afp_net.grafting import graft
from polypwatch_training.afp_net.spreading import spread
from polypwatch_training.data.augment import Scene, load_scene, mosaic, reframe, turn
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.sampling import Pool

NEGATIVE_SHARE = 0.27
NATURAL_NEGATIVE_SHARE = 0.35
MOSAIC_SHARE = 0.15
CLOSE_UP_SHARE = 0.1
GRAFT_SHARE = 0.3
SPREAD_SHARE = 0.12


class Scenes:
    """Draws square scenes of `size` px from boxed frames. Each public method is one mix of them."""

    def __init__(
        self, frames: Sequence[Frame], classes: Sequence[str], size: int, turned_share: float = 0
    ) -> None:
        self._polyps = Pool([frame for frame in frames if frame.boxes], "frames with a boxed polyp")
        self._normals = Pool([frame for frame in frames if not frame.boxes], "polyp-free frames")
        self._classes = classes
        self._size = size
        self._turned_share = turned_share

    def plain(self, rng: Generator) -> Scene:
        """Single frames, and mosaics of four."""
        if rng.random() < MOSAIC_SHARE:
            return mosaic([self._draw(rng) for _ in range(4)], self._size, rng)
        return self._framed(rng, zoom=(0.85, 1.5))

    def harder(self, rng: Generator) -> Scene:
        """Also close-ups, and grafts."""
        (rng,) = rng.spawn(1)  # or the first round's frames would come again, in its order
        chance = rng.random()
        if chance < CLOSE_UP_SHARE:
            return self._framed(rng, zoom=(1.5, 2.4))
        if chance > CLOSE_UP_SHARE + GRAFT_SHARE:
            return self.plain(rng)
        # Two polyps and one patch of plain mucosa, mostly onto a polyp-free frame.
        scene = self._framed(rng, zoom=(0.95, 1.4), negative_share=0.7)
        for negative_share in (0, 0, 1):
            scene = graft(scene, self._draw(rng, negative_share), rng)
        return scene

    def with_flat_lesions(self, rng: Generator) -> Scene:
        """Painted flat lesions, and otherwise plain and harder scenes in equal parts."""
        (rng,) = rng.spawn(1)
        chance = rng.random()
        if chance <= SPREAD_SHARE:
            return spread(self._framed(rng, zoom=(0.95, 1.4), negative_share=0.9), rng)
        return self.harder(rng) if chance > (1 + SPREAD_SHARE) / 2 else self.plain(rng)

    def natural(self, rng: Generator) -> Scene:
        """One real frame, nearly whole, as the server will see it."""
        (rng,) = rng.spawn(1)
        return self._framed(rng, zoom=(0.95, 1.2), negative_share=NATURAL_NEGATIVE_SHARE)

    def _framed(
        self, rng: Generator, zoom: tuple[float, float], negative_share: float = NEGATIVE_SHARE
    ) -> Scene:
        return reframe(self._draw(rng, negative_share), self._size, self._size, zoom, rng)

    def _draw(self, rng: Generator, negative_share: float = NEGATIVE_SHARE) -> Scene:
        pool = self._normals if rng.random() < negative_share else self._polyps
        scene = load_scene(pool.draw(rng), self._classes)
        if self._turned_share and rng.random() < self._turned_share:
            return turn(scene, rng)
        return scene
