import pytest

from tests.random_graphs import trial
from tests.random_graphs.graph import Graph


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph(seed):
    report = trial.report_on(seed)
    assert report is None, report


def test_a_wrong_value_is_noticed():
    graph = Graph(0)
    output = graph.add("Tanh", graph.input([(1, 5, 2, 3)]))
    assert trial.failure_of(graph, [output], "native", 1) is None
    output.arrays[1].flat[-1] += 2 * trial.TOLERANCE * output.scale
    assert "in run 1" in trial.failure_of(graph, [output], "native", 1)
