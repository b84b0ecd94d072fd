"""Run exported graphs in ONNX Runtime, or in OpenVINO with int8."""
