import pytest

from support import BIN, call
from tests.fuzz import seeds


@pytest.mark.parametrize("name", ["executable", "array", "model"])
def test_some_seeds(name, tmp_path):
    paths = []
    for number, seed in zip(range(30), getattr(seeds, name)(), strict=False):
        paths.append(tmp_path / str(number))
        paths[-1].write_bytes(seed)
    assert call(BIN.parent / f"tests/fuzz_{name}", *paths) == ""
