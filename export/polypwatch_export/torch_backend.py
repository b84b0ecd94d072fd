"""The Triton backend of the PyTorch route. Only Triton's stub process can import this."""

import os
from typing import cast

import torch

from polypwatch_export.configs import TORCH_WEIGHTS_FOLDER
from polypwatch_export.torch_runtime import TorchNetwork
from polypwatch_serving.triton.adapter import Function, Model
from polypwatch_serving.weights.format import NetworkName
from polypwatch_training.store import load_network


class Torch(Model):
    def load(self) -> Function:
        torch.set_num_threads(min(8, os.cpu_count() or 1))
        weights = self.repository / self.name / TORCH_WEIGHTS_FOLDER
        network = TorchNetwork(
            load_network(weights, cast(NetworkName, self.name)), self.signature, self.gpu
        )
        return lambda batch: network(*batch.values())
