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
    def __init__(
        self, frames: Sequence[Frame], classes: Sequence[str], size: int, turned_share: float = 0
    ) -> None:
        self.polyps = Pool([frame for frame in frames if frame.boxes], "frames with a boxed polyp")
        self.normals = Pool([frame for frame in frames if not frame.boxes], "polyp-free frames")
        self.classes, self.size, self.turned_share = classes, size, turned_share

    def draw(self, rng: Generator, negative_share: float = NEGATIVE_SHARE) -> Scene:
        pool = self.normals if rng.random() < negative_share else self.polyps
        scene = load_scene(pool.draw(rng), self.classes)
        return turn(scene, rng) if self.turned_share and rng.random() < self.turned_share else scene

    def plain(self, rng: Generator) -> Scene:
        if rng.random() < MOSAIC_SHARE:
            return mosaic([self.draw(rng) for _ in range(4)], self.size, rng)
        return reframe(self.draw(rng), self.size, self.size, (0.85, 1.5), rng)

    def harder(self, rng: Generator) -> Scene:
        """Also close-ups, and grafts."""
        (rng,) = rng.spawn(1)  # or the first round's frames would come again, in its order
        if (chance := rng.random()) < CLOSE_UP_SHARE:
            return reframe(self.draw(rng), self.size, self.size, (1.5, 2.4), rng)
        if chance > CLOSE_UP_SHARE + GRAFT_SHARE:
            return self.plain(rng)
        scene = reframe(self.draw(rng, 0.7), self.size, self.size, (0.95, 1.4), rng)
        for negative_share in (0, 0, 1):
            scene = graft(scene, self.draw(rng, negative_share), rng)
        return scene

    def with_flat_lesions(self, rng: Generator) -> Scene:
        (rng,) = rng.spawn(1)
        if (chance := rng.random()) > SPREAD_SHARE:
            return self.harder(rng) if chance > (1 + SPREAD_SHARE) / 2 else self.plain(rng)
        return spread(reframe(self.draw(rng, 0.9), self.size, self.size, (0.95, 1.4), rng), rng)

    def natural(self, rng: Generator) -> Scene:
        """One real frame, nearly whole, as the server will see it."""
        (rng,) = rng.spawn(1)
        scene = self.draw(rng, NATURAL_NEGATIVE_SHARE)
        return reframe(scene, self.size, self.size, (0.95, 1.2), rng)
