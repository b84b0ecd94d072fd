"""`polypwatch pack`: a folder from which a machine with no network can train."""

import importlib.metadata
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from packaging.requirements import Requirement

import polypwatch
import polypwatch_app
import polypwatch_export
import polypwatch_serving
import polypwatch_training
from polypwatch.errors import BadInputError, PolypWatchError
from polypwatch_serving.files.whole import replacing
from polypwatch_serving.progress import track
from polypwatch_training.data.check import refuse_shared_patients
from polypwatch_training.data.manifest import Box, Frame, Manifest
from polypwatch_training.data.outlines import bounds
from polypwatch_training.data.pictures import load_picture
from polypwatch_training.hub import save_backbones
from polypwatch_training.recipe import load_recipe, recipe_file
from polypwatch_training.scenes.bank import OVERSAMPLING

_PACKAGES = polypwatch, polypwatch_serving, polypwatch_training, polypwatch_export, polypwatch_app
_ON_THE_MACHINE = {"lightning", "timm", "torch", "torchvision"}  # they must suit its CUDA
_SCRIPT = """\
#!/bin/sh
# Trains into the folder `weights` beside this file. Options go on to `polypwatch train`.
here=$(cd "$(dirname "$0")" && pwd)
export PYTHONPATH="$here/python${PYTHONPATH:+:$PYTHONPATH}" POLYPWATCH_BACKBONES="$here/backbones"
exec "${PYTHON:-python3}" -m polypwatch_app train \\
  --data "$here/manifest.json" --recipe "$here/recipe.toml" --out "$here/weights" "$@"
"""


def pack(manifest: Manifest, recipe_name: str, out: Path, python: str | None) -> None:
    """Write the frames, the recipe, its backbones, our code and `train.sh` to a new folder.

    With `python`, a version such as 3.12, the libraries for it on x86-64 Linux are added.
    """
    if out.exists():
        raise BadInputError(f"{out} already exists")
    refuse_shared_patients(manifest)
    recipe = load_recipe(recipe_name)
    with replacing(out) as draft:
        (draft / "frames").mkdir(parents=True)
        shutil.copyfile(recipe_file(recipe_name), draft / "recipe.toml")
        (draft / "train.sh").write_text(_SCRIPT, encoding="utf-8")
        (draft / "train.sh").chmod(0o755)
        save_backbones(recipe, draft / "backbones")
        if python:
            _add_libraries(python, draft / "python")
        for package in _PACKAGES:
            target = draft / "python" / package.__name__
            shutil.copytree(package.__path__[0], target, ignore=shutil.ignore_patterns("*.pyc"))

        side = round(OVERSAMPLING * max(network.size for network in recipe.networks.values()))
        frames = [*manifest.split("train"), *manifest.split("val")]
        packed = (
            _shrink(frame, side, draft.resolve() / "frames" / f"{index:06}.jpg")
            for index, frame in enumerate(track(frames, "frames"))
        )
        Manifest(frames=tuple(packed)).save(draft / "manifest.json")


def _shrink(frame: Frame, longest_side: int, file: Path) -> Frame:
    """Write the frame's picture alone, and move its boxes with it."""
    image, outlines = load_picture(frame, longest_side)
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 92])
    file.write_bytes(jpeg.tobytes())
    boxes = []
    for box, outline in zip(frame.boxes or (), outlines.clip(0, image.shape[1::-1]), strict=True):
        corners = " ".join(f"{x},{y}" for x, y in outline.round().astype(int))
        if np.ptp(outline, axis=0).all():  # or it lay outside the picture
            boxes.append(Box(xyxy=bounds(outline).tolist(), label=box.label, outline=corners))
    return frame.replace(
        file=file,
        group=file.stem if frame.is_own_group else frame.group,
        boxes=None if frame.boxes is None else tuple(boxes),
    )


def _add_libraries(python: str, folder: Path) -> None:
    wanted = set()
    for requirement in map(Requirement, importlib.metadata.requires("polypwatch") or ()):
        is_for_training = not requirement.marker or requirement.marker.evaluate({"extra": "train"})
        if is_for_training and requirement.name not in _ON_THE_MACHINE:
            requirement.marker = None
            wanted.add(str(requirement))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", folder]
    pip.append("--no-warn-conflicts")  # with what this machine has, which the other will not see
    machine = ["--only-binary=:all:", f"--python-version={python}"]
    machine += [f"--platform=manylinux{glibc}_x86_64" for glibc in ("2014", "_2_27", "_2_28")]
    if subprocess.run([*map(str, pip), *machine, *sorted(wanted)], check=False).returncode:
        raise PolypWatchError(f"pip could not fetch the libraries for Python {python}")
