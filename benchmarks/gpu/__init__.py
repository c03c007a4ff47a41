"""What runs on a machine with a GPU, from the bundle that scripts/gpu-bundle makes. It needs only PyTorch and onnx."""

from pathlib import Path

BUNDLE = Path(__file__).resolve().parents[2]
