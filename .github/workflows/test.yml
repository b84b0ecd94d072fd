name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install the programs that the tests drive
        # The runner has Chromium and Helm, and Compose as a plugin of Docker.
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends ffmpeg haproxy prometheus
          sudo ln --symbolic /usr/libexec/docker/cli-plugins/docker-compose /usr/local/bin/
      - name: Install PyTorch without CUDA, which would not fit on the runner's disk
        run: |
          python -m venv .venv
          .venv/bin/pip install --constraint constraints.txt \
            --index-url https://download.pytorch.org/whl/cpu --no-deps torch torchvision
      - run: make test
