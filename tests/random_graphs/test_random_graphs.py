import os
import signal

import numpy as np
import pytest

from tests.random_graphs import trial, worker
from tests.random_graphs.graph import RUNS, TOLERANCE, Graph, fixed
from tests.random_graphs.steps import generate, halves, long_axes
from tests.random_graphs.trial import Setting


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph(seed):
    graph, outputs = generate(seed)
    report = trial.report_on(graph, outputs, trial.setting_for(seed, graph))
    assert report is None, report


@pytest.mark.full
@pytest.mark.parametrize("first", range(150, 3150, 500))
def test_many_random_graphs(first):
    assert [each for each in worker.outcomes_of(range(first, first + 500), None, 120) if each.failure] == []


def test_parts_of_a_long_cache_keep_their_results_until_they_are_joined():
    graph = Graph(0)
    keys = graph.input([(1,) * 4, (300, 300, 5, 1100), (16,) * 4])
    query = graph.input([(1,) * 4, (1,) * 4, (16,) * 4])
    weights = graph.add("Softmax", graph.add("MatMul", query, graph.add("Transpose", keys, perm=[0, 2, 1])))
    setting = Setting(threads=2, checks_memory=True)
    assert trial.failure_of(graph, [graph.add("MatMul", weights, keys)], setting) is None


@pytest.mark.parametrize("error", [2 * TOLERANCE, np.nan])
def test_a_wrong_value_is_noticed(error):
    graph = Graph(0)
    output = graph.add("Tanh", graph.input([(1, 5, 2, 3)]))
    assert trial.failure_of(graph, [output], Setting()) is None
    output.arrays[1].flat[-1] += error * output.scale
    assert "in run 1" in trial.failure_of(graph, [output], Setting())


class Summer:
    """Stands in for a compiled model."""

    def __init__(self, dtype):
        self.dtype = dtype

    def run(self, arrays):
        return [arrays[0].cumsum(dtype=self.dtype)[-1].astype(np.float32)]


@pytest.mark.parametrize(("dtype", "drifts"), [(np.float32, True), (np.float64, False)])
def test_a_sum_in_one_float32_is_noticed_to_drift(dtype, drifts):
    graph, summer = long_axes.LongGraph(0), Summer(dtype)
    x = graph.data([fixed(1 << 18)])
    (output,) = graph.judged(graph.add("ReduceSum", x, keepdims=0), [x], long_axes.linear(np.sum))
    found = [graph.difference(*summer.run([x.arrays[run]]), output, run, summer) for run in range(RUNS)]
    assert any(found) == drifts


def test_a_float16_overflow_between_operators_is_noticed():
    graph = halves.HalfGraph(0)
    x = graph.given([np.full((2, 2), 300, np.float32)] * RUNS)
    squares = graph.add("Mul", x, x)
    direct, viewed = (graph.add("Sqrt", each) for each in (squares, graph.add("Transpose", squares)))
    graph.retype()
    kept, overflowed = np.full((2, 2), 300, np.float16), np.full((2, 2), np.inf, np.float16)
    assert graph.difference(kept, direct, 0, None) is None
    assert graph.difference(kept, viewed, 0, None) is None
    assert "has inf for 300" in graph.difference(overflowed, direct, 0, None)


def work_that_ends_early(seeds, target, seconds, pipe):
    for seed in seeds:
        pipe.send(None)
        if ending := {1: signal.SIGKILL, 3: signal.SIGALRM}.get(seed):
            os.kill(os.getpid(), ending)
        pipe.send(worker.Outcome(seed, None))


def test_a_crash_or_a_hang_costs_one_seed():
    outcomes = worker.outcomes_of(range(5), None, 7, work_that_ends_early)
    assert {each.seed: each.failure for each in outcomes} == {
        0: None,
        1: "the process ended with -9, in the trial",
        2: None,
        3: "it took over 7 s, in the trial",
        4: None,
    }
