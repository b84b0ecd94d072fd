"""Turn decoded frames into upright, progressive BGR with true colours."""

from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from polypwatch.contract import Array, check_size

_UNSPECIFIED = 2
_SD_LINES = 576


class TimedFrame(NamedTuple):
    image: Array
    time_s: float


class Converter:
    """`deinterlace` is for sources that are interlaced without saying so."""

    def __init__(self, deinterlace: bool = False) -> None:
        self._deinterlace = deinterlace
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> Array:
        width = frame.width
        height = frame.height
        turns = round(frame.rotation / 90)
        check_size(width, height)
        untagged_hd = frame.colorspace == _UNSPECIFIED and height > _SD_LINES  # as players read it
        matrix = Colorspace.ITU709 if untagged_hd else None
        if self._deinterlace or frame.interlaced_frame:
            frame = _one_field(frame)
        bgr = self._reformatter.reformat(frame, width, height, "bgr24", src_colorspace=matrix)
        return np.ascontiguousarray(np.rot90(bgr.to_ndarray(), turns))


def _one_field(frame: av.VideoFrame) -> av.VideoFrame:
    """Combing looks sharp. Dropping a field removes it, and adds no frame of delay."""
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=frame.time_base
    )
    graph.link_nodes(source, graph.add("field", "top"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()
