"""ONNX's backend node tests, from the installed onnx package. See `python -m tests.onnx_suite --help`."""
