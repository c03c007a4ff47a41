import pytest

from tests.random_graphs import trial
from tests.random_graphs.steps import generate


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph(seed):
    report = trial.report_on(seed)
    assert report is None, report


def test_a_wrong_value_is_noticed():
    graph, outputs = generate(0)
    output = next(value for value in outputs if value.dtype.kind == "f" and value.arrays[1].size)
    output.arrays[1].flat[-1] += 2 * trial.TOLERANCE * output.scale
    assert "in run 1" in trial.failure_of(graph, outputs, "native", 1)
