# Use nothing older than 26.07, for its security fixes.
FROM nvcr.io/nvidia/tritonserver:26.09-py3
COPY . /src
# The constraints hold NumPy at 1, which the Python backend needs. Python's ONNX Runtime is the
# reference that engines must match. It has the version of the image's backend, and the tests load
# every graph in it.
RUN sed --in-place '/^onnxruntime=/d' /src/constraints.txt \
    && pip install --no-cache-dir --constraint /src/constraints.txt "/src[server]" "onnxruntime==1.28.0" \
    && rm -r /src \
    && install -d -o triton-server /models /engines
USER triton-server
EXPOSE 8001 8002
# The image's own ENTRYPOINT stays: it sets up CUDA's forward compatibility.
CMD ["python3", "-m", "polypwatch_app.hosting.container", "serve"]
