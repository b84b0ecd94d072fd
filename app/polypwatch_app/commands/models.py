"""Commands for whoever makes weights: `train`, `calibrate` and `evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from polypwatch import BadInputError
from polypwatch_app.commands import options
from polypwatch_serving.progress import console
from polypwatch_serving.weights import DEFAULT_WEIGHTS

app = typer.Typer()
NewWeights = Annotated[Path, Option(help="A new folder for the weights.")]


@app.command()
def train(
    data: options.Data,
    out: NewWeights,
    recipe: Annotated[str, Option(help="default, paper, one-stage, or a TOML file.")] = "default",
) -> None:
    """Train and calibrate all the networks. After an interruption, run it again to go on."""
    from polypwatch_training import train as training
    from polypwatch_training.data.public import load_data
    from polypwatch_training.recipe import load_recipe

    chosen = load_recipe(recipe)
    console.print(*training.train(load_data(data), chosen, out), f"wrote {out}", sep="\n")


@app.command()
def calibrate(
    data: options.Data,
    out: NewWeights,
    weights: options.Weights = None,
    sensitivity: Annotated[
        float, Option(help="The share of polyp frames that must pass the gates.")
    ] = 0.99,
    coverage: Annotated[float, Option(help="The share of polyps that get a diagnosis.")] = 0.8,
) -> None:
    """Refit the gates' thresholds, the temperature and the rejection on a site's frames."""
    from polypwatch_export.freshness import ensure_repository
    from polypwatch_serving.local import open_repository
    from polypwatch_training.calibration import Goals, check_unused, recalibrate
    from polypwatch_training.data.public import load_data

    check_unused(out)
    goals, manifest = Goals(sensitivity, coverage), load_data(data)
    weights = weights or DEFAULT_WEIGHTS
    stages = open_repository(ensure_repository(weights))
    console.print(*recalibrate(weights, stages, manifest, goals, out), f"wrote {out}", sep="\n")


@app.command()
def evaluate(
    data: options.Data,
    out: Annotated[Path, Option(help="The folder for evaluation.json and evaluation.html.")],
    weights: Annotated[
        list[str] | None,
        Option(help="A folder of weights, or `default`. Give it twice to compare two sets."),
    ] = None,
    split: Annotated[Literal["test", "val", "train"], Option(help="The frames to use.")] = "test",
    target: Annotated[Literal["cpu", "gpu"], Option(help="gpu measures the FP16 graphs.")] = "cpu",
    gallery: Annotated[bool, Option(help="Show the worst errors' frames in the page.")] = True,
) -> None:
    """Measure weights on labelled frames, through the stages and graphs that serve."""
    from polypwatch_export.freshness import ensure_repository
    from polypwatch_serving.local import open_repository
    from polypwatch_training.data.public import load_data
    from polypwatch_training.evaluation import report

    if not (frames := load_data(data).split(split)):
        raise BadInputError(f"{data} has no frames in the {split} split")
    out.mkdir(parents=True, exist_ok=True)
    candidates = {
        name: open_repository(
            ensure_repository(DEFAULT_WEIGHTS if name == "default" else Path(name), target)
        )
        for name in weights or ["default"]
    }
    console.print(f"wrote {report.evaluate(candidates, frames, split, out, gallery)}")
