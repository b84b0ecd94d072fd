"""Analyse stills, several at a time: their lines and their annotated copies."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import tifffile

from polypwatch import BadInputError, Client, PolypWatchError
from polypwatch.contract import Array
from polypwatch.live.loop import Answer, FrameLoop
from polypwatch_app.analysis.folder import Output
from polypwatch_app.analysis.inputs import Input
from polypwatch_app.analysis.options import Options
from polypwatch_app.analysis.pipelining import pipelined
from polypwatch_app.analysis.progress import BatchProgress
from polypwatch_app.media.overlay import draw_markers, obscure
from polypwatch_app.media.stills import read_page
from polypwatch_serving.files.stills import naming, write_image
from polypwatch_serving.files.whole import writing
from polypwatch_serving.progress import console

Page = Answer | Exception
"""What the server said of a page, or why it was not sent."""


def analyze_pages(
    client: Client, stills: Sequence[Input], options: Options
) -> Generator[Page, None, None]:
    """Every page of every still, in order."""

    def call(place: tuple[Path, int]) -> Page:
        path, page = place
        # No later frame makes up for a still that a gate stops, so the detector sees them all.
        loop = FrameLoop(client, options.picture, always_force=True)
        try:
            image = read_page(path, page)
            with naming(path):
                capture = loop.capture(image, 0.0)
            return loop.call(capture)
        except Exception as error:
            is_the_servers = isinstance(error, PolypWatchError) and not isinstance(
                error, BadInputError
            )
            if is_the_servers:
                raise
            return error

    places = ((still.path, page) for still in stills for page in range(still.pages or 0))
    return pipelined(call, places)


def write_still(pages: Iterable[Page], output: Output, progress: BatchProgress) -> None:
    """Write the results of one file. A page that cannot be read raises its error."""
    with _annotated_copy(output.annotated_copy) as add_to_copy:
        for page in pages:
            if isinstance(page, Exception):
                raise page
            if page.capture.screen.problem:
                console.print(f"warning: {output.source.path}: {page.capture.screen.problem}")
            add_to_copy(page)
            output.add_line(page)
            progress.advance()


@contextmanager
def _annotated_copy(path: Path | None) -> Iterator[Callable[[Answer], object]]:
    """Yield the function that takes each page."""
    if path is None:
        yield lambda _: None
    elif path.suffix == ".tif":
        with writing(path) as draft, tifffile.TiffWriter(draft) as tiff:
            yield lambda page: tiff.write(_marked(page)[..., ::-1], compression="zlib")
    else:
        yield lambda page: write_image(path, _marked(page))


def _marked(answer: Answer) -> Array:
    image = answer.capture.frame
    if answer.result.outside or answer.result.picture is None:
        obscure(image)
    draw_markers(image, answer.result.polyps)
    return image
