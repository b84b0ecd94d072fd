"""`polypwatch evaluate`: one JSON file and one self-contained page."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from polypwatch_serving.stages import Stages
from polypwatch_training.data.manifest import Frame
from polypwatch_training.evaluation.gallery import worst_errors
from polypwatch_training.evaluation.measuring import measure
from polypwatch_training.evaluation.observing import observe
from polypwatch_training.evaluation.plots import plots

FORMAT_VERSION = 1
Table = dict[str, dict[str, dict[str, Any]]]  # by row, then column, then the name of the weights


def evaluate(
    candidates: Mapping[str, Stages], frames: Sequence[Frame], split: str, out: Path, gallery: bool
) -> Path:
    """Returns the page. Several candidates stand side by side in it."""
    results, errors = {}, {}
    for name, stages in candidates.items():
        seen = observe(stages, frames)
        results[name] = {"model_version": stages.version} | measure(seen, stages.info)
        errors[name] = worst_errors(seen, stages.info) if gallery else {}
    content = {"format_version": FORMAT_VERSION, "split": split, "weights": results}
    (out / "evaluation.json").write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")
    loader = jinja2.PackageLoader("polypwatch_training.evaluation")
    html = (
        jinja2.Environment(loader=loader, autoescape=True)
        .get_template("evaluation.html")
        .render(
            split=split,
            results=results,
            tables=_tables(results),
            plots=plots(results),
            errors=errors,
        )
    )
    (page := out / "evaluation.html").write_text(html, encoding="utf-8", errors="replace")
    return page


def _tables(results: Mapping[str, dict[str, Any]]) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for name, result in results.items():
        parts = {
            "Detector alone": result["detector"],
            "Whole cascade": result["cascade"],
            "Gates": result["gates"],
        }
        if diagnosis := result["diagnosis"]:
            parts["Diagnosis, on true boxes"] = {
                f"{diagnosis['polyps']} polyps": diagnosis["figures"]
            }
            parts |= {f"Is it {label}?": part for label, part in diagnosis["classes"].items()}
        for title, columns in parts.items():
            for column, figures in columns.items():
                for row, figure in figures.items():
                    tables.setdefault(title, {}).setdefault(row, {}).setdefault(column, {})[
                        name
                    ] = figure
    return tables
