import numpy as np
import pytest
import torch
from experiments import common


@pytest.mark.parametrize("bfloat16", [False, True])
def test_every_view_is_answered_in_order_on_any_cpu(monkeypatch, bfloat16):
    monkeypatch.setattr(common, "has_fast_bf16", lambda: bfloat16)
    views = [np.full(2, number, np.float32) for number in range(40)]
    sums = common.in_batches(lambda batch: [batch @ torch.ones(2, 1)], views)
    assert sums[:, 0].tolist() == list(range(0, 80, 2))
