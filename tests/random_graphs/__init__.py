"""Seeded random ONNX graphs, each compiled once and compared with ONNX Runtime at several shapes."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # read when NumPy is imported; its idle threads spin
