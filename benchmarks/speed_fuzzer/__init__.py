"""Looks for graphs that VMX runs more slowly than ONNX Runtime."""
