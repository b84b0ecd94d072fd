#!/usr/bin/env bash
# The benchmarks on a GPU machine that has PyTorch, timm, OpenCV, Typer and Matplotlib, but no network.
#
#   benchmarks/gpu_offline.sh pack [PYTHON_VERSION]   where `make demo` has run; writes out/offline
#   benchmarks/gpu_offline.sh run [VIDEO]             there, in a copy of the checkout with out/offline
#   benchmarks/gpu_offline.sh capacity [ARGUMENTS]    there too: `polypwatch capacity`
#
# `run` checks parity, then measures throughput. Each archive is under 50 MB, so that they can travel apart.
set -euo pipefail
cd "$(dirname "$0")/.."
bundle=$PWD/out/offline
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

pack() {
  local version=${1:-3.12}
  fetch() {
    .venv/bin/pip install --quiet --only-binary=:all: --python-version "$version" --target "$@"
  }
  mkdir -p "$bundle"

  fetch "$work/triton" --no-deps --platform manylinux_2_35_x86_64 nvidia-pytriton==0.7.0
  find "$work/triton/pytriton/tritonserver/python_backend_stubs" -mindepth 1 -maxdepth 1 \
    ! -name "$version" -exec rm -r {} +
  rm -f "$work"/triton/nvidia_pytriton.libs/libpython3*  # another Python's
  tar -C "$work/triton" -cJf "$bundle/triton.tar.xz" .

  fetch "$work/video" --no-compile --platform manylinux_2_28_x86_64 av pydicom
  tar -C "$work/video" -cJf "$bundle/video.tar.xz" .

  fetch "$work/rest" --no-compile --platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64 \
    'numpy<2' 'tritonclient[grpc]' filelock platformdirs prometheus-client pydantic
  .venv/bin/python - "$work/rest" <<'PYTHON'
import re, sys
from pathlib import Path
from safetensors.torch import load_file, save_file
from polypwatch_training.hub import download
from polypwatch_training.recipe import Recipe

recipe = Recipe()
blocks = max(network.blocks for network in recipe.networks.values())
used = {
    name: tensor.half()
    for name, tensor in load_file(download(recipe.afp_net.pretrained)).items()
    if not (layer := re.search(r"layer\.(\d+)", name)) or int(layer[1]) < blocks
}
folder = Path(sys.argv[1], "backbones", recipe.afp_net.pretrained.partition("@")[0])
folder.mkdir(parents=True)
save_file(used, folder / "model.safetensors")
PYTHON
  tar -C "$work/rest" -cJf "$bundle/rest.tar.xz" .
  du -h "$bundle"/*
}

offline() {
  printf '%s\0' "$bundle"/*.tar.xz | xargs -0 -n 1 -P 3 tar -C "$work" -xf
  PYTHONPATH=$work:$PWD/client:$PWD/serving:$PWD/training:$PWD/export:$PWD/app \
    POLYPWATCH_BACKBONES=$work/backbones HF_HUB_OFFLINE=1 \
    python3 -u -m "$@"
}

case ${1:-} in
  pack) "$@" ;;
  run) offline benchmarks.throughput --runtime pytorch "${@:2}" ;;
  capacity) offline polypwatch_app "$@" ;;
  *) sed -n '2,8s/^# \?//p' benchmarks/gpu_offline.sh >&2 && exit 2 ;;
esac
