"""A real server whose first step can be made to wait, so that requests queue up for certain.

Suspending its process instead would make Triton take it for dead after a second.
"""

import shutil
from contextlib import contextmanager

from polypwatch_serving.triton.server import TritonServer
from polypwatch_serving.weights.repository import RepositoryMetadata
from support.processes import metric

_MODEL = """
import os, time

class TritonPythonModel(Preprocess):
    def execute(self, requests):
        while os.path.exists({flag!r}):
            time.sleep(0.01)
        return super().execute(requests)
"""


class HoldableServer(TritonServer):
    def __init__(self, repository, folder):
        self._flag = folder / "hold"
        copy = shutil.copytree(repository, folder / "models")
        with (copy / "preprocess/1/model.py").open("a") as source:
            source.write(_MODEL.format(flag=str(self._flag)))
        for config in copy.glob("*/config.pbtxt"):  # no wait may expire on a busy machine
            config.write_text(
                config.read_text().replace("microseconds: 8000000", "microseconds: 80000000")
            )
        RepositoryMetadata.load(copy).seal(copy)
        super().__init__(copy)

    @contextmanager
    def held(self):
        self._flag.touch()
        try:
            yield
        finally:
            self._flag.unlink()

    def count(self, name, model):
        return metric(self.endpoints.metrics_port, f'nv_inference_{name}{{model="{model}"')
