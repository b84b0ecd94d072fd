import numpy as np
import pytest
import torch
from experiments import common, resolution

from polypwatch_serving.weights import DEFAULT_WEIGHTS
from polypwatch_training.dinov2 import merge_adapters
from polypwatch_training.store import load_network


@pytest.mark.parametrize("bfloat16", [False, True])
def test_every_view_is_answered_in_order_on_any_cpu(monkeypatch, bfloat16):
    monkeypatch.setattr(common, "has_fast_bf16", lambda: bfloat16)
    views = [np.full(2, number, np.float32) for number in range(40)]
    sums = common.in_batches(lambda batch: [batch @ torch.ones(2, 1)], views)
    assert sums[:, 0].tolist() == list(range(0, 80, 2))


@pytest.mark.parametrize("size", resolution.SIZES)
def test_the_resolution_trial_starts_from_the_whole_default_detector(size):
    network, _ = resolution.default_detector(size)
    merge_adapters(network)
    served = load_network(DEFAULT_WEIGHTS, "afp_net").state_dict()
    differing = {k for k, v in network.state_dict().items() if not torch.equal(v, served[k])}
    assert differing == (set() if size == 224 else {"backbone.body.vit.pos_embed"})
