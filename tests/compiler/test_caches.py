"""Outputs that are inputs with rows appended. They grow in place, and are values all the same."""

import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vmx
from support import assert_same, compile_model, floats, model_from_text, on_host

APPEND = """main (float[b, 2, p, 3] past, float[b, 2, n, 3] rows) => (float[b, 2, t, 3] present, float[b, 2, 1, 3] sums)
    <int64[1] axis = {2}> { present = Concat<axis=2>(past, rows) sums = ReduceSum(present, axis) }"""
MERGED = """main (float[b, 2, p, 3] past, float[b, 2, n, 3] rows) => (float[b, 2, t, 3] present, float[b, 2, 1, 3] sums)
    <int64[1] axis = {2}, int64 none = {0}> {
  size = Size(past)
  has_past = Greater(size, none)
  present, sums = If(has_past) <
    then_branch = later () => (float[] a, float[] c) { a = Concat<axis=2>(past, rows) c = ReduceSum(a, axis) },
    else_branch = first () => (float[] d, float[] e) { d = Identity(rows) e = ReduceSum(rows, axis) }>
}"""


class Appender:
    """Appends new rows, and checks that every result so far still has its value."""

    def __init__(self, text, device):
        self.model = vmx.load(model_from_text(text).SerializeToString(), device=device)
        self.stays, self.results = device == "cuda", []

    def __call__(self, past, count=1):
        rows = np.round(floats(past.shape[0], 2, count, 3, seed=len(self.results)) * 8)
        want = np.concatenate([on_host(past), rows], 2)
        present, sums = self.model.run([past, rows], keep_on_device=self.stays)
        assert_same([on_host(sums)], [want.sum(2, keepdims=True)])
        self.results.append((present, want))
        return present

    def check(self):
        assert_same([on_host(got) for got, _ in self.results], [want for _, want in self.results], rtol=0, atol=0)


@pytest.fixture(params=[(APPEND, "cpu"), (MERGED, "cpu"), (APPEND, "cuda")], ids=["plain", "merged", "cuda"])
def append(request):
    appender = Appender(*request.param)
    yield appender
    appender.check()


EMPTY = np.zeros((2, 2, 0, 3), "f")


def test_a_long_loop(append):
    past = append(EMPTY, 5)
    for step in range(200):
        past = append(past, step % 3)


def test_one_past_may_be_fed_twice(append):
    root = append(append(append(EMPTY)))
    left, right = append(root), append(root, 2)
    append(append(left))
    append(append(right))
    append(root, 0)


@pytest.mark.parametrize("text", [APPEND, MERGED])
def test_a_past_may_be_shortened_or_reordered(text):
    append = Appender(text, "cpu")
    past = append(append(append(EMPTY, 4)))
    for changed in (past[:, :, :-2], past[:, :, 1:], past[::-1], past[[1, 1, 0]], past[:1], past[:, ::-1], past):
        append(append(changed))
    append.check()


@pytest.mark.parametrize("text", [APPEND, MERGED])
def test_feeding_back_seldom_moves_the_cache(text):
    append, past = Appender(text, "cpu"), EMPTY
    for _ in range(500):
        past = append(past)
    assert len({got.ctypes.data for got, _ in append.results}) <= 9
    assert append.results[0][0].flags.writeable
    assert not past.flags.writeable


def test_threads_may_race_for_one_past():
    append = Appender(APPEND, "cpu")
    with ThreadPoolExecutor(4) as pool:
        past = append(append(EMPTY))
        for _ in range(30):
            past = next(pool.map(append, [past] * 4))
    append.check()


def test_a_cache_counts_against_the_memory_limit():
    model = vmx.load(model_from_text(APPEND).SerializeToString(), memory_limit=10_000)
    with pytest.raises(vmx.OutOfMemoryError):
        model.run([floats(2, 2, 300, 3), floats(2, 2, 1, 3)])


ROWS = "main (float[p, w] past, float[n, w] rows) => (float[t, w] present) { present = Concat<axis=0>(past, rows) }"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("width", [3, 1 << 16])
def test_spare_rows_never_cause_a_refusal(device, width):
    """An output that comes after the cache needs all that the limit leaves."""
    text = """main (float[p, w] past, float[n, w] rows) => (float[t, w] present, float[t, w] negated) {
        present = Concat<axis=0>(past, rows)
        negated = Neg(present)
    }"""
    # A device also holds copies of what comes from the host and goes to it.
    row, rows_allowed = floats(1, width), 2 * 10 + (device == "cuda") * 11
    model = vmx.load(model_from_text(text), device=device, memory_limit=rows_allowed * row.nbytes)
    past = row
    for length in range(2, 11):
        past, negated = model.run([past, row], keep_on_device=device == "cuda")
        assert_same([on_host(past), on_host(negated)], [row.repeat(length, 0), -row.repeat(length, 0)], rtol=0, atol=0)


def test_spare_rows_keep_within_the_memory_limit():
    past = row = floats(2, 2, 1, 3)
    model = vmx.load(model_from_text(APPEND), memory_limit=20 * row.nbytes)
    for _ in range(3):
        past, _ = model.run([past, row])
    assert 4 * row.nbytes < past.strides[0] * len(past) <= 20 * row.nbytes


@pytest.mark.parametrize("steps_between", [1, 3])
@pytest.mark.parametrize("roll_back", [np.asarray, np.copy], ids=["view", "copy"])
@pytest.mark.parametrize("width", [256, 8192])
def test_rolling_back_reuses_memory(width, roll_back, steps_between, monkeypatch):
    monkeypatch.delenv("VMX_CHECK_MEMORY", raising=False)
    model, rows = vmx.load(model_from_text(ROWS), threads=1), floats(2, width)
    past = start = floats(100, width)
    faults = []
    for _ in range(12):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(steps_between):
            (past,) = model.run([past, rows])
        faults.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)
        past = roll_back(past[:100])
    np.testing.assert_array_equal(past, start)
    assert np.median(faults[4:]) == 0


def test_vm_run_writes_a_shared_cache_in_order():
    past, rows = floats(2, 2, 4, 3), floats(2, 2, 1, 3)
    present, _ = compile_model(APPEND).run({"past": past, "rows": rows}, "--feed-back", "present=past", "--steps", 3)
    assert_same([present], [np.concatenate([past, rows, rows, rows], 2)])
