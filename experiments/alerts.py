"""Alerts and counts on the six test clips, on splices of them, and on polyp-free sequences.

Each clip goes through the server once, and its answers are then cut and spliced for the tracker.
All of this is test data, so choose no weights or setting by it.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from experiments.common import data, data_folder, default_client, print_row
from polypwatch import Client, Result
from polypwatch.live.loop import FrameLoop
from polypwatch.live.tracker import Tracker
from polypwatch.picture.screen import ScreenState
from polypwatch_app.media.frames import TimedFrame
from polypwatch_app.media.reading import VideoFile
from polypwatch_serving.files.stills import read_image

RATE = 25
Answers = Sequence[tuple[Result, ScreenState]]


@dataclass
class Replay:
    """What a tracker made of some pieces of video."""

    marked: list[bool] = field(default_factory=list)
    alerts: set[int] = field(default_factory=set)
    labels: dict[int, str | None] = field(default_factory=dict)
    """Of each polyp that a report would list."""
    ids_by_piece: list[set[int]] = field(default_factory=list)


def answer(client: Client, frames: Iterable[TimedFrame]) -> Answers:
    loop = FrameLoop(client)
    answers = (loop.step(image, time_s)[0] for image, time_s in frames)
    return [(each.result, each.capture.screen) for each in answers]


def replay(pieces: Sequence[Answers], gap_s: float = 0, stride: int = 1) -> Replay:
    tracker = Tracker()
    seen = Replay()
    merged_into: dict[int, int] = {}
    time_s = 0.0
    for piece in pieces:
        seen.ids_by_piece.append(set())
        for result, screen in piece[::stride]:
            tracker.update(result, time_s, screen)
            tracks = tracker.tracks(time_s)
            seen.marked.append(bool(tracks))
            seen.ids_by_piece[-1] |= {t.id for t in tracks if t.last_seen_s == time_s}
            for track in tracks:
                seen.alerts.add(track.id)
                seen.labels[track.id] = track.label
                merged_into |= dict.fromkeys(track.merged_ids, track.id)
            time_s += stride / RATE
        time_s += gap_s
    seen.labels = {n: label for n, label in seen.labels.items() if n not in merged_into}
    seen.ids_by_piece = [{merged_into.get(n, n) for n in ids} for ids in seen.ids_by_piece]
    return seen


def print_alerts(videos: Mapping[str, Answers]) -> None:
    """Without tracking, the gates are never passed by force, and each run of boxes is an alert."""
    print_row("Video", "First alert, ms", "Frames marked", "Alerts", "Untracked", "Polyps listed")
    for name, answers in videos.items():
        seen = replay([answers])
        boxed = [bool(result.polyps) and result.gate is None for result, _ in answers]
        print_row(
            name,
            f"{1000 * seen.marked.index(True) / RATE:.0f}" if seen.alerts else "none",
            f"{sum(seen.marked)} of {len(seen.marked)}",
            str(len(seen.alerts)),
            str(sum(is_boxed for is_boxed, _ in itertools.groupby(boxed))),
            ", ".join(label or "no diagnosis" for label in seen.labels.values()),
        )


def print_counts(clips: Sequence[Answers]) -> None:
    def print_right(case: str, replays: Sequence[Replay], polyps: int) -> None:
        right = sum(len(seen.labels) == polyps for seen in replays)
        print_row(case, f"{right} of {len(replays)}")

    def without_middle(clip: Answers) -> list[Answers]:
        return [clip[: 2 * len(clip) // 5], clip[3 * len(clip) // 5 :]]

    print_row("Case", "Counted right")
    print_right("One lesion, the whole clip", [replay([clip]) for clip in clips], 1)
    print_right("The same at 5 fps", [replay([clip], stride=5) for clip in clips], 1)
    print_right("The same at 1 fps", [replay([clip], stride=25) for clip in clips], 1)
    print_right("Seen again after 4 s", [replay(without_middle(clip), 4) for clip in clips], 1)
    for gap_s in (2, 0):
        splices = [replay(pair, gap_s) for pair in itertools.permutations(clips, 2)]
        print_right(f"Two lesions, {gap_s} s apart", splices, 2)
        apart = sum(set.isdisjoint(*seen.ids_by_piece) for seen in splices)
        print_row("Of these, with no id in common", f"{apart} of {len(splices)}")


def main() -> None:
    held_out = [f for f in data().frames if f.source == "polypgen-negatives" and f.split != "train"]
    clips = {}
    negatives = {}
    with default_client() as client:
        for path in sorted((data_folder() / "videos").glob("*.mp4")):
            with VideoFile(path) as video:
                clips[path.stem] = answer(client, video)
        for name, frames in itertools.groupby(held_out, lambda frame: frame.file.parent.name):
            # These are not full rate, and their true spacing is unknown.
            timed = (TimedFrame(read_image(f.file), n / RATE) for n, f in enumerate(frames))
            negatives[name] = answer(client, timed)
    print_alerts(clips | negatives)
    print_counts(list(clips.values()))


if __name__ == "__main__":
    main()
