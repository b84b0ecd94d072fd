# Turns weights into a model repository. It needs no GPU.
FROM python:3.12-slim-bookworm
COPY constraints.txt /
RUN pip install --no-cache-dir --constraint /constraints.txt --no-deps \
    --index-url https://download.pytorch.org/whl/cpu torch torchvision
COPY . /src
RUN pip install --no-cache-dir --constraint /constraints.txt "/src[train]" && rm -r /src \
    && useradd --uid 1000 polypwatch && install -d -o 1000 /models /cache
ENV HF_HOME=/cache
USER 1000
ENTRYPOINT ["polypwatch"]
