"""A recorded video: every frame is analysed, and tracked on the caller's clock."""

import math

from polypwatch.client import Client
from polypwatch.errors import BadInputError
from polypwatch.frames import Frame, PixelFormat, to_bgr
from polypwatch.live.loop import FrameLoop
from polypwatch.live.tracker import HOLD_OFF_MS
from polypwatch.live.view import Outcome
from polypwatch.picture.region import Rect
from polypwatch.picture.screen import SWAPPED_COLOURS


class Recording:
    """Tracks the polyps of one video. Where a `Room` would skip a frame, it waits for the answer.

    Only the given times count, so the tracks are the same however fast the server is.

    Args:
        client: A connection to the server, which several recordings may share.
        picture: Where the endoscope's picture is, in place of the search for it.
        hold_off_ms: How long a polyp must be seen before it gets a marker.
        force_detect: Run the detector on every frame that is inside the body.

    Example:
        >>> recording = Recording(client)
        >>> for index, frame in enumerate(frames):
        ...     outcome = recording.analyze(frame, time_s=index / 25)
        ...     print([track.id for track in outcome.tracks])
    """

    def __init__(
        self,
        client: Client,
        *,
        picture: Rect | None = None,
        hold_off_ms: float = HOLD_OFF_MS,
        force_detect: bool = False,
    ) -> None:
        self._loop = FrameLoop(client, picture, hold_off_ms, always_force=force_detect)
        self._analysed_s = -math.inf

    def analyze(self, frame: Frame, time_s: float, *, pixel_format: PixelFormat = "bgr") -> Outcome:
        """Analyse the next frame, and return its result and its markers.

        Args:
            frame: An array of pixels, or the bytes of a JPEG or PNG.
            time_s: When it was captured, in seconds on any clock. It must rise from frame to frame.
            pixel_format: The order of an array's channels.

        Raises:
            PolypWatchError: As `Client.analyze` does. The same frame may then be given again.
        """
        if not math.isfinite(time_s):
            raise BadInputError(f"time_s is a number of seconds, not {time_s}")
        if time_s <= self._analysed_s:
            raise BadInputError(
                f"time_s must rise, but {time_s:g} follows {self._analysed_s:g}. "
                "Another video needs a Recording of its own"
            )
        capture = self._loop.capture(to_bgr(frame, pixel_format), float(time_s))
        if capture.screen.problem == SWAPPED_COLOURS:
            raise BadInputError(SWAPPED_COLOURS)
        answer = self._loop.call(capture)
        self._analysed_s = capture.time_s
        return Outcome("analysed", capture.time_s, self._loop.track(answer), answer)
