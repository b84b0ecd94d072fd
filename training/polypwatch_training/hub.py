"""Fetch pretrained backbones from Hugging Face.

`python -m polypwatch_training.hub FOLDER RECIPE...` saves those of some recipes, for use offline.
"""

import os
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

from polypwatch.errors import PolypWatchError
from polypwatch_training.recipe import Recipe, load_recipe


def download(pretrained: str) -> Path:
    """The safetensors file of `name@revision`, from the local cache once it is there."""
    name, _, revision = pretrained.partition("@")
    folder = os.environ.get("POLYPWATCH_BACKBONES")
    if folder:
        file = Path(folder, name, "model.safetensors")
        if not file.is_file():
            raise PolypWatchError(f"POLYPWATCH_BACKBONES is set, but there is no {file}")
        return file
    try:
        return Path(hf_hub_download(name, "model.safetensors", revision=revision or None))
    except Exception as error:  # the hub lets its HTTP library's errors through
        raise PolypWatchError(
            f"cannot download the backbone {name} from huggingface.co ({type(error).__name__}). "
            f"Connect once, or set POLYPWATCH_BACKBONES to a folder with {name}/model.safetensors"
        ) from error


def save_backbones(recipe: Recipe, folder: Path) -> None:
    """Lay out all that a recipe needs in a folder that POLYPWATCH_BACKBONES can name."""
    networks = [*recipe.networks.values(), Recipe().gate]  # the default gate may be kept
    if recipe.afp_net.teacher:
        networks.append(recipe.afp_net.as_teacher)
    for pretrained in {network.pretrained for network in networks} - {""}:
        target = folder / pretrained.partition("@")[0] / "model.safetensors"
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(download(pretrained), target)


if __name__ == "__main__":
    for recipe_name in sys.argv[2:]:
        save_backbones(load_recipe(recipe_name), Path(sys.argv[1]))
