"""Build, save and load the networks. Only what was trained is stored."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from polypwatch.contract import Array, Tensors
from polypwatch.errors import BadInputError
from polypwatch_serving.cascade.signatures import Signature, signatures
from polypwatch_serving.cascade.stages import Stages
from polypwatch_serving.files.records import validate
from polypwatch_serving.weights.format import (
    INFO_FILE,
    NetworkName,
    WeightsInfo,
    model_version,
    tensor_file,
)
from polypwatch_training.afp_net.network import AfpNet
from polypwatch_training.backbones import Backbone
from polypwatch_training.classifier.network import Classifier
from polypwatch_training.dinov2 import merge_adapters
from polypwatch_training.fsad_net.network import FsadNet
from polypwatch_training.gate.network import Gate
from polypwatch_training.recipe import NetworkRecipe, Recipe

_CLASS_LAYERS = ("head.output.", "head.classify.1.")  # the classifier's, and a one-stage detector's


def build(name: NetworkName, recipe: Recipe, classes: int) -> nn.Module:
    """A network before training. Its `forward` gives the outputs that `signatures` lists for it."""
    match name:
        case "gate":
            return Gate(recipe.gate)
        case "fsad_net":
            return FsadNet(recipe.fsad_net)
        case "afp_net":
            return AfpNet(recipe.afp_net, classes)
        case "classifier":
            return Classifier(recipe.classifier, classes)


def describe(recipe: Recipe, classes: Sequence[str]) -> WeightsInfo:
    """What is known of a recipe's weights before they are trained."""
    classifier = recipe.networks.get("classifier")
    return WeightsInfo(
        classes=tuple(classes),
        sizes={name: network.size for name, network in recipe.networks.items()},
        points=len(AfpNet(recipe.afp_net, len(classes)).grid.xy),
        features=Backbone(classifier).channels[-1] if classifier else 0,
        recipe=recipe.model_dump(mode="json"),
    )


def trained_state(network: nn.Module, recipe: NetworkRecipe) -> dict[str, Tensor]:
    """All but the frozen part of a pretrained backbone."""
    trained = {name for name, value in network.named_parameters() if value.requires_grad}
    return {
        name: value
        for name, value in network.state_dict().items()
        if name in trained or recipe.tuning == "full" or "backbone." not in name
    }


def save_tensors(state: Mapping[str, Tensor], path: Path) -> None:
    """Matrices are stored in half precision. Biases and statistics are not."""
    stored = {k: (v.half() if v.ndim > 1 else v).contiguous() for k, v in state.items()}
    path.write_bytes(save(stored))


def read_recipe(weights: Path) -> Recipe:
    return validate(Recipe, WeightsInfo.load(weights).recipe, weights / INFO_FILE)


def stored_state(weights: Path, name: NetworkName) -> dict[str, Tensor]:
    path = tensor_file(weights, name)
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise BadInputError(f"{path} is damaged: {error}") from None


def restore(
    network: nn.Module, weights: Path, name: NetworkName, new_classes: bool = False
) -> None:
    """Load a network that was just built. With `new_classes`, the layer for them stays new."""
    stored = stored_state(weights, name)
    needed = trained_state(network, read_recipe(weights).networks[name])
    if new_classes:
        needed = {key: value for key, value in needed.items() if not key.startswith(_CLASS_LAYERS)}
    try:
        network.load_state_dict({key: stored[key] for key in needed}, strict=False)
    except (KeyError, RuntimeError) as error:
        path = tensor_file(weights, name)
        raise BadInputError(f"{path} is damaged, or does not fit its recipe: {error}") from None


def load_network(weights: Path, name: NetworkName) -> nn.Module:
    """A trained network, ready for inference."""
    network = build(name, read_recipe(weights), len(WeightsInfo.load(weights).classes))
    restore(network, weights, name)
    merge_adapters(network)
    return network.eval().requires_grad_(False)


def run_network(network: nn.Module, signature: Signature, views: Array) -> Tensors:
    values = network(torch.from_numpy(views))
    return {
        tensor.name: value.numpy() for tensor, value in zip(signature.outputs, values, strict=True)
    }


def open_weights(weights: Path) -> Stages:
    """The serving stages over the PyTorch networks."""
    info = WeightsInfo.load(weights)
    network = cache(partial(load_network, weights))
    models = signatures(info)

    def run(name: NetworkName, views: Array) -> Tensors:
        return run_network(network(name), models[name], views)

    return Stages(info, model_version(weights), tensor_file(weights, "classifier"), run)
