"""From weights to ONNX, TensorRT and a Triton model repository."""
