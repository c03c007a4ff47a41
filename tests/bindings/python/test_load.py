"""A program under load, as a server has it."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import vmx
from support import floats, integers, model_from_text

THREADS = 8


def rows_with_a_positive_product(weights):
    """It has an arena, a launch that is shared among threads, and an output whose size depends on data."""
    text = """main (float[n, 64] x) => (float[k, 64] y) <int64[1] last = {1}, float zero = {0}> {
        product = MatMul (x, w)
        sums = ReduceSum <keepdims=0> (product, last)
        is_kept = Greater (sums, zero)
        y = Compress <axis=0> (product, is_kept)
    }"""
    return model_from_text(text, weights={"w": weights})


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def serve(growth):
    x, weights = integers(-4, 5, 2000, 64, dtype="f"), integers(-4, 5, 64, 64, dtype="f")  # so that sums are exact
    product = x @ weights
    is_kept = product.sum(1) > 0
    kept, before = product[is_kept], np.concatenate([[0], np.cumsum(is_kept)])
    model = vmx.load(rows_with_a_positive_product(weights), threads=2)

    def call(seed, runs):
        random = np.random.default_rng(seed)
        for first, rows in zip(
            random.integers(0, 1000, runs), (1001 ** random.random(runs)).astype(int) - 1, strict=True
        ):
            assert np.array_equal(model.run([x[first : first + rows]])[0], kept[before[first] : before[first + rows]])

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(call, range(THREADS), [2_000] * THREADS))
        warm = resident_bytes()
        list(pool.map(call, range(THREADS, 2 * THREADS), [100_000 // THREADS] * THREADS))
        growth.value = resident_bytes() - warm


def test_eight_threads_get_right_results_in_flat_memory():
    context = multiprocessing.get_context("fork")
    growth = context.Value("q")
    child = context.Process(target=serve, args=(growth,))
    child.start()
    child.join(300)
    child.kill()  # if it hangs
    assert child.exitcode == 0
    assert growth.value < 8 << 20


def test_compiling_over_a_loaded_file_does_not_disturb_it(tmp_path):
    def compile_adding(table):
        model = model_from_text("main (float[1] x) => (float[n] y) { y = Add (x, table) }", weights={"table": table})
        return vmx.compile(model, tmp_path / "model.vmx", target="native")

    old, new = floats(1 << 20), floats(100)
    running = vmx.load(compile_adding(old))
    restarted = vmx.load(compile_adding(new))
    np.testing.assert_array_equal(running.run([[0]])[0], old)
    np.testing.assert_array_equal(restarted.run([[0]])[0], new)
