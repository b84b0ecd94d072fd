"""Frames that `polypwatch data export` took from videos, when they come back corrected."""

from collections.abc import Sequence

from polypwatch.errors import BadInputError
from polypwatch_training.data.manifest import Frame
from polypwatch_training.data.names import video_frame


def in_its_video(frame: Frame) -> Frame:
    """A video is one patient, and no labelling tool's own split may cut through it."""
    taken = video_frame(frame.file)
    return frame.replace(group=taken.video, split=None) if taken else frame


def with_whole_videos(
    earlier: Sequence[Frame], new: Sequence[Frame]
) -> tuple[list[Frame], list[Frame]]:
    """Both lists, with the patient that any frame of a video was given on all its frames."""
    patients = _patients(earlier) | _patients(new)

    def with_patient(frame: Frame) -> Frame:
        taken = video_frame(frame.file)
        return frame.replace(group=patients.get(taken.video, taken.video)) if taken else frame

    return list(map(with_patient, earlier)), list(map(with_patient, new))


def not_replaced(earlier: Sequence[Frame], new: Sequence[Frame]) -> list[Frame]:
    """The earlier frames, less those that have come again."""
    again = {video_frame(frame.file) for frame in new} - {None}
    return [frame for frame in earlier if video_frame(frame.file) not in again]


def _patients(frames: Sequence[Frame]) -> dict[str, str]:
    """For the videos whose patient has an id."""
    named: dict[str, Frame] = {}
    for frame in frames:
        taken = video_frame(frame.file)
        if taken and frame.group != taken.video:
            first = named.setdefault(taken.video, frame)
            if first.patient != frame.patient:
                raise BadInputError(
                    f"{first.file} and {frame.file} are from one video, "
                    f"but have the patients {first.group} and {frame.group}"
                )
    return {video: frame.group for video, frame in named.items()}
