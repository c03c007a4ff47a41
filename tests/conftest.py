import os

import pytest

from tests.cuda import standin

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported
pytest.register_assert_rewrite("support")

from support.levels import LEVELS, cap_level  # noqa: E402

standin.install()


@pytest.fixture
def driver():
    """The stand-in, with its counts at zero. A test that needs it is skipped on a real card."""
    if not standin.IS_IN_USE:
        pytest.skip("it inspects the stand-in driver")
    standin.reset()
    yield standin
    standin.reset()


@pytest.fixture(params=LEVELS)
def every_level(request, monkeypatch):
    """Caps the level that counts as native, and gives its name."""
    cap_level(request.param, monkeypatch)
    return request.param
