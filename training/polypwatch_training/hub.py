"""Fetch pretrained backbones from Hugging Face."""

import os
from pathlib import Path

from huggingface_hub import hf_hub_download

from polypwatch.errors import PolypWatchError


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
