"""Commands for whoever makes weights: `train`, `calibrate` and `evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from polypwatch import BadInputError
from polypwatch_app.commands import options
from polypwatch_serving.progress import console
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, NETWORKS, WeightsInfo

app = typer.Typer()
NewWeights = Annotated[Path, Option(metavar="DIR", help="A new folder for the weights.")]
Network = StrEnum("Network", NETWORKS)  # type: ignore[misc]


@app.command(
    epilog=options.examples(
        "polypwatch train --data site.json --out weights/new",
        "polypwatch train --data site.json --out weights/new --weights default --network gate",
    )
)
def train(
    data: options.Data,
    out: NewWeights,
    recipe: Annotated[
        str, Option(metavar="NAME|FILE", help="default, paper, one-stage, or a TOML file.")
    ] = "default",
    weights: Annotated[
        str | None,
        Option(metavar="DIR", help="A folder or `default`, for the networks that are not trained."),
    ] = None,
    network: Annotated[
        list[Network] | None,
        Option(help="Train only this network. It may be repeated.", show_default="all"),
    ] = None,
) -> None:
    """Train and calibrate the networks. After an interruption, run it again to go on."""
    from polypwatch_training import train as training
    from polypwatch_training.data.public import load_data
    from polypwatch_training.recipe import load_recipe

    if bool(weights) != bool(network):
        raise BadInputError(
            "--network and --weights go together: one names what to train, and the other gives "
            "the rest"
        )
    chosen = load_recipe(recipe)
    parent = _weights_folder(weights) if weights else None
    networks = [name for name in NETWORKS if not network or name in network]
    _conclude(training.train(load_data(data), chosen, out, parent, networks), out)


@app.command(
    epilog=options.examples("polypwatch calibrate --data site.json --out weights/our-site")
)
def calibrate(
    data: options.Data,
    out: NewWeights,
    weights: options.Weights = None,
    sensitivity: Annotated[
        float, Option(metavar="SHARE", help="The share of polyp frames that must pass the gates.")
    ] = 0.99,
    coverage: Annotated[
        float, Option(metavar="SHARE", help="The share of polyps that get a diagnosis.")
    ] = 0.8,
    clips: Annotated[
        Path | None,
        Option(metavar="DIR", help="Videos of one lesion each, to fit the embedding again."),
    ] = None,
) -> None:
    """Refit the gates' thresholds, the temperature and the rejection on a site's frames."""
    from polypwatch_app.media.reading import VIDEO_SUFFIXES, read_frames
    from polypwatch_export.cache import ensure_repository
    from polypwatch_serving.cascade.local import open_repository
    from polypwatch_serving.files.stills import find_files
    from polypwatch_training.calibration.calibrate import Goals, check_unused, recalibrate
    from polypwatch_training.data.public import load_data

    check_unused(out)
    goals = Goals(sensitivity, coverage)
    videos = find_files(clips, VIDEO_SUFFIXES) if clips else []
    if clips and not videos:
        raise BadInputError(f"{clips} holds no video")
    manifest = load_data(data)
    weights = weights or DEFAULT_WEIGHTS
    stages = open_repository(ensure_repository(weights))
    frames_of_clips = [read_frames(video) for video in videos]
    _conclude(recalibrate(weights, stages, manifest, goals, out, frames_of_clips), out)


@app.command(
    epilog=options.examples(
        "polypwatch evaluate --data site.json --out report --weights default --weights weights/new"
    )
)
def evaluate(
    data: options.Data,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for evaluation.json and evaluation.html.")
    ],
    weights: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="A folder or `default`. Give it twice to compare two sets."),
    ] = None,
    split: Annotated[Literal["test", "val", "train"], Option(help="The frames to use.")] = "test",
    target: Annotated[Literal["cpu", "gpu"], Option(help="gpu measures the FP16 graphs.")] = "cpu",
    gallery: Annotated[
        bool, Option(help="Show the worst errors in the page, which then holds patients' frames.")
    ] = False,
) -> None:
    """Measure weights on labelled frames, through the stages and graphs that serve."""
    from polypwatch_export.cache import ensure_repository
    from polypwatch_serving.cascade.local import open_repository
    from polypwatch_training.data.public import load_data
    from polypwatch_training.evaluation import report

    frames = load_data(data).split(split)
    if not frames:
        raise BadInputError(f"{data} has no frames in the {split} split")
    out.mkdir(parents=True, exist_ok=True)
    candidates = {
        name: open_repository(ensure_repository(_weights_folder(name), target))
        for name in weights or ["default"]
    }
    console.print(f"wrote {report.evaluate(candidates, frames, split, out, gallery)}")


def _weights_folder(name: str) -> Path:
    return DEFAULT_WEIGHTS if name == "default" else Path(name)


def _conclude(remarks: list[str], out: Path) -> None:
    console.print(*remarks, sep="\n")
    # On several GPUs, only the first process writes.
    if remarks:
        for shortcoming in WeightsInfo.load(out).shortcomings():
            console.print(f"warning: {shortcoming}.")
        console.print(f"wrote {out}")
