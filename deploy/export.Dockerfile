# Turns weights into a model repository. It needs no GPU.
FROM python:3.12-slim-bookworm
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch torchvision
COPY . /src
RUN pip install --no-cache-dir "/src[train]" && rm -r /src \
    && useradd --uid 1000 polypwatch && install -d -o 1000 /models /cache
ENV HF_HOME=/cache
USER 1000
ENTRYPOINT ["polypwatch"]
