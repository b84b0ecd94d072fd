# Use nothing older than 26.07, for its security fixes.
FROM nvcr.io/nvidia/tritonserver:26.09-py3
COPY . /src
# The Python backend needs NumPy 1. Python's ONNX Runtime is the reference that engines must match;
# its version is that of the image's backend, and the tests load every graph in it.
RUN pip install --no-cache-dir "/src[server]" "numpy<2" "onnxruntime==1.28.0" && rm -r /src \
    && install -d -o triton-server /models /engines
USER triton-server
EXPOSE 8001 8002
# The image's own ENTRYPOINT stays: it sets up CUDA's forward compatibility.
CMD ["python3", "-m", "polypwatch_export.container", "serve"]
