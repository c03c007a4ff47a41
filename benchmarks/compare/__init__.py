"""The comparison with ONNX Runtime and OpenVINO. docs/benchmarks.md gives the method."""
