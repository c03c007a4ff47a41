"""Every node test passes, or misses in the way that known_misses.txt records."""

import functools

import pytest

from .cases import load_cases
from .runner import run_cases, surprises_in

PARTS = 4
CUDA_SAMPLE_STEP = 25
all_cases = functools.cache(load_cases)


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize("engine", ["vmx", pytest.param("cuda", marks=pytest.mark.full)])
def test_all(engine, symbolic, part):
    assert surprises_in(run_cases(all_cases()[part::PARTS], engine, symbolic)) == {}


@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
def test_a_sample_on_cuda(symbolic):
    assert surprises_in(run_cases(all_cases()[symbolic::CUDA_SAMPLE_STEP], "cuda", symbolic)) == {}
