import os
import signal
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME
from hypothesis import settings

from polypwatch import Client
from polypwatch_app.hosting.certificates import make_certificates
from polypwatch_export.cache import ensure_repository
from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.weights.format import DEFAULT_WEIGHTS
from support.processes import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker trains, and the other runs all that needs the default weights."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            trains = item.path.parent.name == "training"
            item.add_marker(pytest.mark.xdist_group("training" if trains else "serving"))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Repositories go to a folder of this run. Backbones stay where they are."""
    os.environ["HF_HOME"] = HF_HOME
    os.environ["XDG_CACHE_HOME"] = os.environ.get("POLYPWATCH_TEST_CACHE") or str(
        tmp_path_factory.mktemp("cache")
    )


@pytest.fixture(scope="session")
def repository() -> Path:
    return ensure_repository(DEFAULT_WEIGHTS)


@pytest.fixture(scope="session")
def gpu_repository() -> Path:
    return ensure_repository(DEFAULT_WEIGHTS, "gpu")


@pytest.fixture(scope="session")
def server(repository):
    with TritonServer(repository) as triton:
        yield triton


@pytest.fixture
def client(server):
    with Client(server.address, timeout_s=60) as connected:
        yield connected


@pytest.fixture(scope="session")
def certificates(tmp_path_factory) -> Path:
    site = tmp_path_factory.mktemp("certificates")
    make_certificates(site, ["gpu.example"], ["room-1"])
    return site


@pytest.fixture(scope="session")
def public_data() -> Path:
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder
