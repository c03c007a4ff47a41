import os

import pytest

from tests.cuda import standin

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported
pytest.register_assert_rewrite("support")

standin.install()
