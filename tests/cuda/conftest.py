import pytest

from tests.cuda import standin


@pytest.fixture
def driver():
    """The stand-in, with its counts at zero. A test that needs it is skipped on a real card."""
    if not standin.IS_IN_USE:
        pytest.skip("it inspects the stand-in driver")
    standin.reset()
    yield standin
    standin.reset()
