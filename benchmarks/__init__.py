"""The benchmark against other runtimes, and the models it runs."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported
