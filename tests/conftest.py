import os

import pytest

from tests.cuda import standin

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported
pytest.register_assert_rewrite("support")

standin.install()


@pytest.fixture
def driver():
    """The stand-in, with its counts at zero. A test that needs it is skipped on a real card."""
    if not standin.IS_IN_USE:
        pytest.skip("it inspects the stand-in driver")
    standin.reset()
    yield standin
    standin.reset()


@pytest.fixture(params=["x86-64-v2", "x86-64-v3", "x86-64-v4"])
def every_level(request, monkeypatch):
    """Caps the level that counts as native."""
    monkeypatch.setenv("VMX_CPU_LEVEL", request.param)
