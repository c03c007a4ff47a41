import gc
import os

import pytest

from tests.cuda import standin

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported
os.environ["VMX_CACHE_BYTES"] = "0"  # so that no test depends on an earlier one
os.environ["VMX_PTXAS"] = ""  # the emulator runs PTX alone
pytest.register_assert_rewrite("support")

from support.compiled import CPU, DEVICE  # noqa: E402
from support.levels import LEVELS, cap_level  # noqa: E402

standin.install()
HAS_LEVELS = (DEVICE, CPU) == ("cpu", "native")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


def pytest_collection_finish():
    gc.freeze()  # the tests for leaks collect often, and need not go through all that has been imported


@pytest.fixture
def driver():
    """The stand-in, with its counts at zero. A test that needs it is skipped on a real card."""
    if not standin.IS_IN_USE:
        pytest.skip("it inspects the stand-in driver")
    standin.reset()
    yield standin
    standin.reset()


@pytest.fixture(params=LEVELS if HAS_LEVELS else ["native"])
def every_level(request, monkeypatch):
    """Caps the level that counts as native, and gives its name."""
    if HAS_LEVELS:
        cap_level(request.param, monkeypatch)
    return request.param
