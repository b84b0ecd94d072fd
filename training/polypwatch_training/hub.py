"""Fetch pretrained backbones from Hugging Face."""

from pathlib import Path

from huggingface_hub import hf_hub_download

from polypwatch.errors import PolypWatchError


def download(pretrained: str) -> Path:
    """The safetensors file of `name@revision`, from the local cache once it is there."""
    name, _, revision = pretrained.partition("@")
    try:
        return Path(hf_hub_download(name, "model.safetensors", revision=revision or None))
    except Exception as error:  # the hub lets its HTTP library's errors through
        raise PolypWatchError(
            f"cannot download the backbone {name} from huggingface.co ({type(error).__name__}). "
            "Connect once, or copy the Hugging Face cache (HF_HOME) from a machine that has it"
        ) from error
