"""Plots as SVG data URLs, for self-contained pages."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Data = TypeVar("Data")


def draw_all(data: Data, plots: Mapping[str, Callable[[Axes, Data], None]]) -> dict[str, str]:
    """By title. A plot that draws nothing with a label is left out."""
    drawn = {}
    with matplotlib.rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        for title, draw in plots.items():
            figure = Figure((4.8, 3.8), layout="constrained")
            axes = figure.subplots()
            draw(axes, data)
            if axes.get_legend_handles_labels()[0]:
                axes.set_title(title)
                axes.legend(fontsize="small")
                svg = io.BytesIO()
                figure.savefig(svg, format="svg")
                encoded = base64.b64encode(svg.getvalue()).decode()
                drawn[title] = f"data:image/svg+xml;base64,{encoded}"
    return drawn
