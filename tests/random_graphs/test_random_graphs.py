import pytest

from tests.random_graphs import trial
from tests.random_graphs.graph import Graph


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph(seed):
    report = trial.report_on(seed)
    assert report is None, report


def test_parts_of_a_long_cache_keep_their_results_until_they_are_joined():
    graph = Graph(0)
    keys = graph.input([(1,) * 4, (300, 300, 5, 1100), (16,) * 4])
    query = graph.input([(1,) * 4, (1,) * 4, (16,) * 4])
    weights = graph.add("Softmax", graph.add("MatMul", query, graph.add("Transpose", keys, perm=[0, 2, 1])))
    assert trial.failure_of(graph, [graph.add("MatMul", weights, keys)], "native", 2, checks_memory=True) is None


def test_a_wrong_value_is_noticed():
    graph = Graph(0)
    output = graph.add("Tanh", graph.input([(1, 5, 2, 3)]))
    assert trial.failure_of(graph, [output], "native", 1) is None
    output.arrays[1].flat[-1] += 2 * trial.TOLERANCE * output.scale
    assert "in run 1" in trial.failure_of(graph, [output], "native", 1)
