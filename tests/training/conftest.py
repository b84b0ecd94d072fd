import os

import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def give_way():
    """Beside the tests of live video, training takes one core, and only when they leave it."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        os.nice(19)
        os.environ["OMP_NUM_THREADS"] = "1"
        torch.set_num_threads(1)
