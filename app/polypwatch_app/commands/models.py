"""Commands for whoever makes weights: `train`, `pack`, `calibrate` and `evaluate`."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from typer import Option

from polypwatch import BadInputError, PolypWatchError
from polypwatch_app.commands import options
from polypwatch_serving.progress import console
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS, NETWORKS, WeightsInfo

if TYPE_CHECKING:  # training is imported only by the command that needs it, since it takes seconds
    from polypwatch_training.calibration.embedding import Clip
    from polypwatch_training.data.manifest import Frame
    from polypwatch_training.evaluation.verdict import Verdict

app = typer.Typer()
NewWeights = Annotated[Path, Option(metavar="DIR", help="A new folder for the weights.")]
Network = StrEnum("Network", NETWORKS)  # type: ignore[misc]
RecipeName = Annotated[
    str,
    Option(
        metavar="NAME|FILE", help="default, long-fine-tune, accurate, paper, one-stage, or TOML."
    ),
]
Clips = Annotated[
    Path | None,
    Option(metavar="DIR", help="Videos of one lesion each, to fit the embedding again."),
]


@app.command(
    epilog=options.examples(
        "polypwatch train --data site.json --weights default --out weights/new",
        "polypwatch train --data site.json --weights default --network afp_net --out weights/new",
    )
)
def train(
    data: options.Data,
    out: NewWeights,
    weights: Annotated[
        str | None,
        Option(
            metavar="DIR", help="A folder or `default`, to fine-tune.", show_default="start anew"
        ),
    ] = None,
    network: Annotated[
        list[Network] | None,
        Option(
            help="Train only this one. It may be repeated.", show_default="all that the data can"
        ),
    ] = None,
    recipe: RecipeName = "default",
    clips: Clips = None,
) -> None:
    """Fine-tune weights, or train new ones. After an interruption, run it again to go on."""
    from polypwatch_training import train as training
    from polypwatch_training.data.public import load_data
    from polypwatch_training.recipe import load_recipe
    from polypwatch_training.store import read_recipe

    if network and not weights:
        raise BadInputError("--network needs --weights, which gives the other networks")
    parent = _weights_folder(weights) if weights else None
    chosen = load_recipe(recipe, read_recipe(parent) if parent else None)
    networks = [name for name in NETWORKS if name in (network or ())]
    manifest = load_data(data)
    remarks = training.train(manifest, chosen, out, parent, networks, _read_clips(clips))
    if remarks is None:  # on several GPUs, only the first process writes
        return
    _conclude(remarks, out)
    if weights:
        _compare_on_val(manifest.split("val"), weights, out)


@app.command(
    epilog=options.examples("polypwatch pack --data site.json --out gpu-job --python 3.12")
)
def pack(
    data: options.Data,
    out: Annotated[
        Path, Option(metavar="DIR", help="A new folder. It will hold patients' frames.")
    ],
    recipe: RecipeName = "accurate",
    python: Annotated[
        str | None,
        Option(metavar="VERSION", help="That machine's Python. Adds all libraries but PyTorch's."),
    ] = None,
) -> None:
    """Pack all that training needs, for a GPU machine with no network."""
    from polypwatch_app import packing
    from polypwatch_training.data.public import load_data

    packing.pack(load_data(data), recipe, out, python)
    console.print(f"wrote {out}. Copy it to the machine, and run its train.sh there.")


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
        float, Option(metavar="SHARE", help="The most polyps that get a diagnosis.")
    ] = 0.8,
    accuracy: Annotated[
        float,
        Option(metavar="SHARE", help="The share of each source's diagnoses that must be right."),
    ] = 0.9,
    clips: Clips = None,
) -> None:
    """Refit the gates' thresholds, the temperature and the rejection on a site's frames."""
    from polypwatch_export.cache import ensure_repository
    from polypwatch_serving.cascade.local import open_repository
    from polypwatch_training.calibration.calibrate import Goals, check_unused, recalibrate
    from polypwatch_training.data.public import load_data

    check_unused(out)
    goals = Goals(sensitivity, coverage, accuracy)
    frames_of_clips = _read_clips(clips)
    manifest = load_data(data)
    weights = weights or DEFAULT_WEIGHTS
    stages = open_repository(ensure_repository(weights))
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
    fail_if_worse: Annotated[
        bool,
        Option(
            "--fail-if-worse", help="Exit with 1 if later weights are clearly worse than the first."
        ),
    ] = False,
) -> None:
    """Measure weights on labelled frames, through the stages and graphs that serve."""
    from polypwatch_export.cache import ensure_repository
    from polypwatch_serving.cascade.local import open_repository
    from polypwatch_training.data.public import load_data
    from polypwatch_training.evaluation import report

    if fail_if_worse and len(set(weights or ())) < 2:
        raise BadInputError("--fail-if-worse needs two different --weights: the old, then the new")
    frames = load_data(data).split(split)
    if not frames:
        raise BadInputError(f"{data} has no frames in the {split} split")
    out.mkdir(parents=True, exist_ok=True)
    candidates = {
        name: open_repository(ensure_repository(_weights_folder(name), target))
        for name in weights or ["default"]
    }
    verdict = report.evaluate(candidates, frames, split, out, gallery)
    _print(verdict)
    console.print(f"wrote {out / 'evaluation.html'}")
    if fail_if_worse and verdict.losses():
        raise PolypWatchError(f"the later weights are worse on: {'; '.join(verdict.losses())}")


def _compare_on_val(frames: Sequence["Frame"], old: str, new: Path) -> None:
    from polypwatch_export.cache import ensure_repository
    from polypwatch_serving.cascade.local import open_repository
    from polypwatch_training.evaluation.observing import observe
    from polypwatch_training.evaluation.verdict import Verdict, summarise

    if not frames:
        console.print("warning: there is no val split, so nothing shows that these are better.")
        return
    summaries = {}
    for name, folder in ((old, _weights_folder(old)), (str(new.resolve()), new)):
        stages = open_repository(ensure_repository(folder))
        summaries[name] = summarise(observe(stages, frames), stages.info)
    console.print("On the val split, which has also set the new thresholds:")
    _print(Verdict(summaries))


def _print(verdict: "Verdict") -> None:
    output = Console(markup=False, highlight=False, emoji=False, width=120)
    for table, sentence in zip_longest(verdict.tables(), verdict.sentences(), fillvalue=""):
        output.print(table)
        output.print(sentence, soft_wrap=True)


def _read_clips(folder: Path | None) -> list["Clip"]:
    from polypwatch_app.media.reading import VIDEO_SUFFIXES, read_frames
    from polypwatch_serving.files.stills import find_files

    videos = find_files(folder, VIDEO_SUFFIXES) if folder else []
    if folder and not videos:
        raise BadInputError(f"{folder} holds no video")
    return [read_frames(video) for video in videos]


def _weights_folder(name: str) -> Path:
    return DEFAULT_WEIGHTS if name == "default" else Path(name)


def _conclude(remarks: list[str], out: Path) -> None:
    console.print(*remarks, sep="\n")
    for shortcoming in WeightsInfo.load(out).shortcomings():
        console.print(f"warning: {shortcoming}.")
    console.print(f"wrote {out}")
