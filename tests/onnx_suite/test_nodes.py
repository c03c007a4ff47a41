"""Every node test passes, or misses in the way that known_misses.txt records."""

import pytest

from .cases import load_cases
from .runner import run_cases, surprises_in

PARTS = 4
SAMPLE_STEP = 41
VARIANTS = [("vmx", "symbolic"), ("cuda", "static"), ("cuda", "symbolic")]


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize(
    ("engine", "sizes"), [("vmx", "static"), *(pytest.param(*each, marks=pytest.mark.full) for each in VARIANTS)]
)
def test_all(engine, sizes, part):
    assert surprises_in(run_cases(load_cases()[part::PARTS], engine, sizes == "symbolic")) == {}


@pytest.mark.parametrize(("engine", "sizes"), VARIANTS)
def test_a_sample(engine, sizes):
    sample = load_cases()[VARIANTS.index((engine, sizes)) :: SAMPLE_STEP]
    assert surprises_in(run_cases(sample, engine, sizes == "symbolic")) == {}
