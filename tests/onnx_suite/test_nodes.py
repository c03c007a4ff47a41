"""A seeded sample of the tests that are in scope."""

import random

import pytest

from .cases import load_cases
from .runner import Outcome, run_cases

SAMPLE_SIZE = 100


@pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize("engine", ["vmx", "cuda"])
def test_sample(engine, symbolic):
    sample = random.Random(0).sample([case for case in load_cases() if not case.out_of_scope], SAMPLE_SIZE)
    results = run_cases(sample, engine, symbolic)
    failures = {case.name: result for case, result in results if result.outcome != Outcome.PASSED}
    assert failures == {}
