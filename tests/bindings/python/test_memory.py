"""What the process holds for outputs that are kept, and what it faults in for those that are not."""

import ctypes
import resource
from pathlib import Path

import numpy as np
import pytest

import vmx
from support import floats, model_from_text

RELU = model_from_text("main (float[n, 256] x) => (float[n, 256] y) { y = Relu(x) }")  # 1 KiB a row
CACHES = model_from_text("""main (float[4, p, w] k, float[4, p, w] v, float[4, n, w] x) => (float[] a, float[] b) {
    a = Concat<axis=1>(k, x)
    b = Concat<axis=1>(v, x)
}""")
X = floats(12_000, 256)


@pytest.fixture(autouse=True)
def _unguarded(monkeypatch):
    monkeypatch.delenv("VMX_CHECK_MEMORY", raising=False)


def resident_bytes():
    ctypes.CDLL(None).malloc_trim(0)  # or what earlier tests have freed would hide new memory
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def assert_holds_little_more(make, total=96 << 20):
    kept, held, before = [], 0, resident_bytes()
    while held < total:
        kept.append(make())
        held += kept[-1].nbytes
    assert resident_bytes() - before < 1.4 * held + (16 << 20)


@pytest.mark.parametrize("rows", [70, 300, 600, 1100, 2100, 4200])
@pytest.mark.parametrize("dropped_times_larger", [0, 1.7, 2.8, 12])
def test_kept_outputs(rows, dropped_times_larger):
    model = vmx.load(RELU, threads=1)

    def make():
        model.run([X[: int(rows * dropped_times_larger)]])
        return model.run([X[:rows]])[0]

    assert_holds_little_more(make)


@pytest.mark.parametrize(("length", "width"), [(2, 4096), (40, 256), (300, 256)])
@pytest.mark.parametrize("steps", [1, 3])
def test_one_kept_cache_of_two(length, width, steps):
    model, start, row = vmx.load(CACHES, threads=1), floats(4, length, width), floats(4, 1, width)

    def make():
        caches = [start, start]
        for _ in range(steps):
            caches = model.run([*caches, row])
        return caches[1]

    assert_holds_little_more(make)


@pytest.mark.parametrize("outlives_next_run", [False, True])
def test_changing_shapes_fault_nothing_in_once_they_have_been_seen(outlives_next_run):
    model, sizes = vmx.load(RELU, threads=1), np.random.default_rng(0).integers(64, 6000, 40).tolist()

    def faults_in_a_round():
        before, last = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt, []
        for rows in sizes:
            last[:] = model.run([X[:rows]])[:outlives_next_run]
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    assert min(faults_in_a_round() for _ in range(6)) == 0
