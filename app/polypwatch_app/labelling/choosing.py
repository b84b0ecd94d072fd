"""Decode the candidates of one video, and choose those that differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from polypwatch import BadInputError
from polypwatch.contract import MAX_SIDE, Array
from polypwatch.imaging import resize
from polypwatch.picture.region import Rect
from polypwatch.picture.screen import Screen
from polypwatch_app.analysis.options import Options
from polypwatch_app.labelling.candidates import Candidate, Proposal, ShortList
from polypwatch_app.media.reading import VideoFile

_JPEG_QUALITY = 95
_SKETCH_SIDE = 64
_SHIFT = 8  # sketch pixels: a view that has only moved this far is the same view
_ALIKE = 0.8  # the correlation of two sketches from which they are near-duplicates
_LEAST_GAP_S = 0.5
_LEAST_BOX_PX = 2


@dataclass(frozen=True, eq=False)
class Cut:
    """A frame's picture at full size, with nothing else of the screen."""

    jpeg: bytes
    rect: Rect
    sketch: Array


@dataclass(frozen=True, eq=False)
class Chosen:
    candidate: Candidate
    cut: Cut

    @property
    def boxes(self) -> list[Proposal]:
        """In the picture's pixels. A marker may have coasted out of it."""
        x, y, width, height = self.cut.rect
        boxes = []
        for xyxy, label in self.candidate.boxes:
            inside = np.subtract(xyxy, (x, y, x, y)).clip(0, (width, height, width, height))
            if min(inside[2:] - inside[:2]) >= _LEAST_BOX_PX:
                boxes.append(Proposal(tuple(inside.round(1).tolist()), label))
        return boxes


def choose(video: Path, options: Options, short_lists: Sequence[ShortList]) -> list[Chosen]:
    """From each list its best frame, and then those that are least like the ones before."""
    numbers = {each.frame for short_list in short_lists for each in short_list.candidates}
    cuts = dict(_cuts(video, options, numbers))
    chosen: list[Chosen] = []
    for candidates, wanted in short_lists:
        best_first = sorted(candidates, key=lambda each: -each.merit)
        pool = [Chosen(each, cuts[each.frame]) for each in best_first if each.frame in cuts]
        likeness = {each: max((_likeness(each, c) for c in chosen), default=0) for each in pool}
        for count in range(wanted):
            fresh = [each for each in pool if likeness[each] < _ALIKE]
            if not fresh:
                break
            chosen.append(min(fresh, key=likeness.__getitem__) if count else fresh[0])
            likeness = {each: max(likeness[each], _likeness(each, chosen[-1])) for each in pool}
    return sorted(chosen, key=lambda each: each.candidate.frame)


def _cuts(path: Path, options: Options, numbers: set[int]) -> Iterator[tuple[int, Cut]]:
    """Every frame is searched, as in the analysis, since text is also found by holding still."""
    if not numbers:
        return
    last = max(numbers)
    screen = Screen(options.picture)
    with VideoFile(path, options.deinterlace) as video:
        for number, (frame, time_s) in enumerate(video):
            picture = screen.look(frame, time_s).picture
            if picture and number in numbers:
                image = picture.cut(frame, MAX_SIDE)
                _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
                yield number, Cut(jpeg.tobytes(), picture.rect, _sketch(image))
            if number == last:
                return
    raise BadInputError(f"{path}: it has fewer frames than when it was analysed")


def _sketch(image: Array) -> Array:
    """The folds and vessels in the picture's middle, less its lighting and its rim."""
    height, width = image.shape[:2]
    middle = image[height // 8 : -height // 8, width // 8 : -width // 8]
    small = resize(middle, _SKETCH_SIDE, _SKETCH_SIDE)
    grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY).astype(np.float32)
    return np.asarray(cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 5))


def _likeness(one: Chosen, other: Chosen) -> float:
    """The correlation of two pictures where they fit best. Neighbouring frames count as 1."""
    if abs(one.candidate.time_s - other.candidate.time_s) < _LEAST_GAP_S:
        return 1.0
    inner = one.cut.sketch[_SHIFT:-_SHIFT, _SHIFT:-_SHIFT]
    return float(cv2.matchTemplate(other.cut.sketch, inner, cv2.TM_CCOEFF_NORMED).max())
