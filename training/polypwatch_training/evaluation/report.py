"""`polypwatch evaluate`: one JSON file and one self-contained page."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from polypwatch_serving.cascade.stages import Stages
from polypwatch_serving.files.whole import write_text
from polypwatch_training.data.manifest import Frame
from polypwatch_training.evaluation.gallery import worst_errors
from polypwatch_training.evaluation.measuring import measure
from polypwatch_training.evaluation.observing import observe
from polypwatch_training.evaluation.plots import plots
from polypwatch_training.evaluation.verdict import Verdict, summarise

FORMAT_VERSION = 1
Table = dict[str, dict[str, dict[str, Any]]]  # by row, then column, then the name of the weights


def evaluate(
    candidates: Mapping[str, Stages], frames: Sequence[Frame], split: str, out: Path, gallery: bool
) -> Verdict:
    """Write both files to `out`. Several candidates stand side by side in the page."""
    results = {}
    errors = {}
    summaries = {}
    for name, stages in candidates.items():
        observations = observe(stages, frames)
        results[name] = {"model_version": stages.version} | measure(observations, stages.info)
        errors[name] = worst_errors(observations, stages.info) if gallery else {}
        summaries[name] = summarise(observations, stages.info)
    verdict = Verdict(summaries)
    content = {
        "format_version": FORMAT_VERSION,
        "split": split,
        "weights": results,
        "differences": verdict.differences,
    }
    write_text(out / "evaluation.json", json.dumps(content, indent=1, allow_nan=False) + "\n")

    loader = jinja2.PackageLoader("polypwatch_training.evaluation")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("evaluation.html")
    html = template.render(
        split=split,
        verdict=verdict,
        results=results,
        tables=_tables(results),
        plots=plots(results),
        errors=errors,
    )
    write_text(out / "evaluation.html", html)
    return verdict


def _tables(results: Mapping[str, dict[str, Any]]) -> dict[str, Table]:
    """Turn the results inside out, so that each cell holds every candidate's value."""
    tables: dict[str, Table] = {}
    for name, result in results.items():
        for title, columns in _sections(result).items():
            for column, metrics in columns.items():
                for row, metric in metrics.items():
                    cells = tables.setdefault(title, {}).setdefault(row, {})
                    cells.setdefault(column, {})[name] = metric
    return tables


def _sections(result: dict[str, Any]) -> dict[str, Any]:
    sections = {
        "Detector alone": result["detector"],
        "Whole cascade": result["cascade"],
        "Gates": result["gates"],
    }
    diagnosis = result["diagnosis"]
    if diagnosis:
        by_source = result["diagnosis_by_source"]
        sections["Diagnosis, on true boxes"] = (by_source if len(by_source) > 1 else {}) | {
            f"all {diagnosis['polyps']} polyps": diagnosis["figures"]
        }
        sections |= {f"Is it {label}?": part for label, part in diagnosis["classes"].items()}
    return sections
