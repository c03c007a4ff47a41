"""The benchmark's own arithmetic and reports. Nothing here depends on how long anything takes."""

import functools
import math

import numpy as np
import onnx
import pytest

from benchmarks.catalogue import model as catalogue
from benchmarks.compare.check import check
from benchmarks.compare.measure import measure, vmx_is_right
from benchmarks.compare.plot import save_plot
from benchmarks.compare.reference import relative_error, run_reference
from benchmarks.compare.results import Row, Series, Timing
from benchmarks.compare.tables import report
from support import floats, model_from_text

DENSE = model_from_text("main (float[n, 8] x) => (float[n, 4] y) { y = MatMul(x, w) }", weights={"w": floats(8, 4)})


@pytest.fixture
def dense(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "CACHE", tmp_path)
    source = functools.partial(onnx.save, DENSE)
    return catalogue.Model("dense", "", source, ("n",), (1,), ((3,), (20,)), lambda _, n: {"x": floats(n, 8)})


def test_error_is_relative_to_the_largest_value_of_each_output():
    want = [np.array([100.0, 0.0]), np.array([1.0])]
    assert relative_error([np.array([100.0, 1.0]), np.array([1.0])], want) == pytest.approx(0.01)
    assert relative_error([np.array([100.0, 1.0]), np.array([1.5])], want) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("got", "want"), [([np.nan], [1.0]), ([[1.0]], [1.0]), ([1], [1.0]), ([100001], [100000]), ([1e-9], [0.0])]
)
def test_a_difference_that_is_not_rounding_is_an_infinite_error(got, want):
    assert relative_error([np.array(got)], [np.array(want)]) == math.inf


def test_work_counts_products_and_weights_but_not_indexed_tables(tmp_path):
    text = """main (int64[n] ids, float[1, 2, 5, 5] image) => (float[n, 4] y, float[1, 3, 3, 3] z) {
        x = Gather(table, ids)
        y = MatMul(x, w)
        z = Conv(image, filters)
    }"""
    weights = {"table": floats(100, 8), "w": floats(8, 4), "filters": floats(3, 2, 3, 3)}
    onnx.save(model_from_text(text, weights=weights), tmp_path / "model.onnx")
    all_feeds = [{"ids": np.arange(n), "image": floats(1, 2, 5, 5)} for n in (1, 7)]
    for n, reference in zip((1, 7), run_reference(tmp_path / "model.onnx", all_feeds), strict=True):
        assert reference.flops == 2 * (n * 8 * 4 + 27 * 18)
        assert reference.bytes_read == 4 * (32 + 54) + 8 * n + 4 * 50


def test_a_row_shows_paired_ratios_the_floor_and_wrong_outputs():
    engines = {
        "vmx": Timing(1e-3, 0.003, [[9, 0.001, 0.001], [9, 0.002, 0.002], [9, 0.003, 0.003]]),
        "onnxruntime": Timing(0, 0.009, [[9, 0.003, 0.003], [9, 0.003, 0.003], [9, 0.009, 0.009]]),
    }
    series = Series("m", 1, None, rows=[Row("1x8", 10**6, 10**6, 1e10, 1e9, engines)])
    cells = [cell.strip() for cell in report([series]).splitlines()[2].split("|")[4:-1]]
    assert cells == ["2.00 WRONG", "3.00", "3.00x", "read", "50%  33%", "1.50 3.00", "1e-03"]
    assert not vmx_is_right(series)


def test_measuring_runs_every_engine_at_every_shape(dense, tmp_path):
    [series] = measure(dense, dense.shapes, ["vmx", "onnxruntime"], [1], rounds=2)
    assert series.failures == {}
    assert vmx_is_right(series)
    assert series.compilation.arena is not None
    assert [[len(timing.bursts) for timing in row.engines.values()] for row in series.rows] == [[2, 2], [2, 2]]
    assert "vmx over onnxruntime" in report([series])
    save_plot([series], tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_checking_prints_a_verdict(dense, capsys):
    assert check(dense, dense.shapes, ["vmx"], threads=1)
    assert capsys.readouterr().out.split()[:3] == ["dense", "vmx", "ok"]
