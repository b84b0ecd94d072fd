# Turns weights into a model repository. It needs no GPU, and once it is built no network.
FROM python:3.12-slim-bookworm
COPY constraints.txt /
RUN pip install --no-cache-dir --constraint /constraints.txt --no-deps \
    --index-url https://download.pytorch.org/whl/cpu torch torchvision
COPY . /src
RUN pip install --no-cache-dir --constraint /constraints.txt "/src[train]" && rm -r /src \
    && useradd --uid 1000 polypwatch && install -d -o 1000 /models
# The recipes whose backbones the served weights may need.
ARG RECIPES=default
RUN HF_HOME=/tmp/hub python -m polypwatch_training.hub /backbones $RECIPES && rm -r /tmp/hub
ENV POLYPWATCH_BACKBONES=/backbones
USER 1000
ENTRYPOINT ["polypwatch"]
