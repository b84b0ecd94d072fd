"""`polypwatch data`: export frames to label, import labelled ones, and check them."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.table import Table
from typer import Argument, Option

from polypwatch import BadInputError
from polypwatch_app.commands import options
from polypwatch_serving.progress import console

app = typer.Typer(
    help="Export frames to label, import labelled ones into a manifest, and check it.",
    no_args_is_help=True,
    epilog=options.examples("polypwatch data check site.json"),
)
_SHOWN_REPAIRS = 10


@app.command(epilog=options.examples("polypwatch data export coco results --out round-1"))
def export(
    kind: Annotated[Literal["coco", "yolo"], Argument(metavar="FORMAT", help="coco or yolo.")],
    results: Annotated[Path, Argument(help="The --out of `polypwatch analyze`.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the frames and boxes.")],
    per_polyp: Annotated[
        int, Option(min=0, metavar="N", help="The most frames of a polyp or a dismissed finding.")
    ] = 3,
    doubtful: Annotated[
        int, Option(min=0, metavar="N", help="The most doubtful frames of a video.")
    ] = 10,
) -> None:
    """Export the frames worth labelling, with the model's boxes, for CVAT or Label Studio."""
    from polypwatch_app.labelling.candidates import Quotas
    from polypwatch_app.labelling.export import export_frames

    exported = export_frames(results, out, kind, Quotas(per_polyp, doubtful))
    console.print(
        f"wrote {exported.frames.total()} model-labelled frames of {len(exported.frames)} videos "
        f"to {out}"
    )
    raise typer.Exit(1 if exported.failures else 0)


@app.command(
    "import",
    epilog=options.examples(
        "polypwatch data import coco exports/2025 --out site.json --table patients.csv",
        "polypwatch data import classes negatives --out site.json --label normal",
    ),
)
def import_(
    kind: Annotated[
        Literal["masks", "coco", "yolo", "voc", "classes"],
        Argument(metavar="FORMAT", help="masks, coco, yolo, voc or classes."),
    ],
    folder: Annotated[Path, Argument(help="The folder that holds the images and their labels.")],
    out: Annotated[Path, Option(metavar="FILE", help="The manifest to make or add to.")],
    images: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder of the images, if the export has only labels."),
    ] = None,
    source: Annotated[
        str | None,
        Option(metavar="NAME", help="A name for these frames.", show_default="the folder's"),
    ] = None,
    table: Annotated[
        Path | None,
        Option(metavar="FILE", help="A CSV with `file` and any of `patient`, `split`, `label`."),
    ] = None,
    patient_pattern: Annotated[
        str | None,
        Option(metavar="REGEX", help="A regular expression that finds the patient in a path."),
    ] = None,
    new_splits: Annotated[
        bool, Option("--new-splits", help="Split by patient, whatever splits the export brings.")
    ] = False,
    colour: Annotated[
        list[str] | None, Option(metavar="COLOUR=CLASS", help="What a mask's colour means.")
    ] = None,
    rename: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Rename a class. OLD= drops a diagnosis.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="For classes: the class of every image.")
    ] = None,
) -> None:
    """Add a folder of masks, COCO, YOLO, Pascal VOC or class folders, split by patient."""
    from polypwatch_training.data.sources import Source, add_source

    colours = _pairs(colour, "--colour")
    renames = _pairs(rename, "--rename")
    name = source or folder.resolve().name
    added = add_source(
        out,
        Source(
            kind, folder, name, table, patient_pattern, colours, renames, label, images, new_splits
        ),
    )
    replaced = f", which replace {added.replaced} earlier ones" if added.replaced else ""
    console.print(
        f"added {added.frames} frames of {name} to {out}{replaced}; {added.repairs} repairs"
    )
    if added.leaks:
        console.print(
            f"warning: {added.leaks[0]}, and training will refuse that. If the export's own "
            "splits are the cause, import it into a new manifest with --new-splits"
        )


@app.command(epilog=options.examples("polypwatch data check site.json --sheet sheet.png"))
def check(
    data: Annotated[Path, Argument(help="A manifest, or the folder of public data sets.")],
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Draw a contact sheet to this .png or .jpg.")
    ] = None,
) -> None:
    """Report counts, repairs and leaks across splits. The exit code is 1 if there are errors."""
    from polypwatch_training.data import check as checking
    from polypwatch_training.data.public import load_data
    from polypwatch_training.data.sheet import write_sheet

    if sheet and sheet.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise BadInputError(f"--sheet must end in .png or .jpg, not {sheet.name}")
    manifest = load_data(data)
    findings = checking.check(manifest)
    columns = ["frames", "patients", "boxes", "polyp-free", "obscured"]
    table = Table("source", "split", *columns, "classes", box=None)
    for place, counts in findings.counts.items():
        classes = [f"{k.removeprefix('class ')} {n}" for k, n in counts.items() if k not in columns]
        table.add_row(*place, *(str(counts[name]) for name in columns), ", ".join(sorted(classes)))
    report = Console(markup=False, highlight=False, emoji=False, width=max(console.width, 130))
    report.print(table)
    print(f"{len(manifest.repairs)} repairs", *manifest.repairs[:_SHOWN_REPAIRS], sep="\n  ")
    for level, lines in (("warning", findings.warnings), ("error", findings.errors)):
        for line in lines:
            print(f"{level}: {line}")
    if sheet:
        write_sheet(findings.readable, sheet)
    raise typer.Exit(1 if findings.errors else 0)


def _pairs(given: list[str] | None, option: str) -> dict[str, str]:
    pairs = {}
    for pair in given or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise BadInputError(f"{option} takes NAME=NAME, not {pair!r}")
        pairs[key] = value
    return pairs
