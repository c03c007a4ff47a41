"""Rewrites the committed models. From the project's root: .venv/bin/python -m tests.models.export"""

from benchmarks.catalogue.sources import ROOT, exported

exported("tiny_encoders.export_all")(ROOT / "tests/models/exports")
exported("sorter.sorter")(ROOT / "examples/demo/sorter.onnx")
