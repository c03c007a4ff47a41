import itertools
import json
import os
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support import BIN, Refusal, compile_model, floats, run_tool

X, Y = floats(2, 3), floats(2, 3, seed=1)


@pytest.fixture(scope="module")
def subtract():
    return compile_model("main (float[n, 3] x, float[n, 3] y) => (float[n, 3] z) { z = Sub(x, y) }")


@pytest.fixture(scope="module")
def lookup():
    return compile_model("""main (int32[batch, seq] ids) => (float[batch, seq] y)
    <float[5] table = {0, 10, 20, 30, 40}> {
        [lookup] y = Gather(table, ids)
    }""")


@pytest.fixture(autouse=True)
def _work_in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("y.npy", Y)


def run(model, *arguments):
    run_tool("vm-run", model.path, *arguments, "--output-dir", "new/folder")
    return np.load("new/folder/output_0.npy")


def report(model, *arguments):
    return json.loads(run_tool("vm-run", model.path, *arguments, "--json"))


def refusal(status, *arguments):
    with pytest.raises(Refusal) as caught:
        run_tool("vm-run", *arguments)
    assert caught.value.status == status
    return str(caught.value)


def test_inputs_go_by_name_or_in_order(subtract):
    np.testing.assert_array_equal(run(subtract, "--input", "x.npy", "--input", "y.npy"), X - Y)
    np.testing.assert_array_equal(run(subtract, "--input", "x.npy", "--input", "x=y.npy"), Y - X)
    assert run(subtract, "--input", "x=1,2,3.5,4,5,6", "--input", "y=1,1,1,1,1,-1").tolist() == [[0, 1, 2.5], [3, 4, 7]]


def test_options_may_come_before_the_model(subtract):
    assert "z: float32[1, 3] = 0 1 2" in run_tool("vm-run", "--input", "x=1,2,3", "--input", "y=1,1,1", subtract.path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_by_keys_or_positions(subtract, save):
    save("named.npz", y=Y, x=X)
    save("plain.npz", X, Y)
    for name in ("named.npz", "plain.npz"):
        np.testing.assert_array_equal(run(subtract, "--input", name), X - Y)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("stored", [np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f8"))])
def test_npy_as_people_save_it(subtract, tmp_path, stored, version):
    with (tmp_path / "a = é.npy").open("wb") as file:
        np.lib.format.write_array(file, stored, version)
    np.testing.assert_array_equal(run(subtract, "--input", "a = é.npy", "--input", "y.npy"), X - Y)


def test_integers_convert_where_they_fit(lookup):
    np.save("ids.npy", np.array([[4, 1]], np.int64))
    assert run(lookup, "--input", "ids.npy").tolist() == [[40, 10]]
    np.save("ids.npy", np.array([[2**40]], np.int64))
    assert "1099511627776 does not fit the model's int32" in refusal(1, lookup.path, "--input", "ids.npy")


def test_a_conversion_is_told(subtract, lookup):
    np.save("wide.npy", X.astype(np.float64))
    np.save("ids.npy", np.array([[4, 1]], np.int64))
    for model, file, note in [
        (subtract, "wide.npy", "'x' from float64 to float32"),
        (lookup, "ids.npy", "'ids' from int64 to int32"),
    ]:
        done = subprocess.run([BIN / "vm-run", model.path, "--input", file], capture_output=True, text=True, check=True)
        assert f"converted input {note}" in done.stderr


def test_values_may_have_spaces_after_their_commas(lookup):
    assert run(lookup, "--input", "ids=4, 1 ,2").tolist() == [[40, 10, 20]]


def test_a_lookalike_of_a_tensor_is_named(subtract):
    Path("pointer.npy").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in refusal(1, subtract.path, "--input", "pointer.npy")
    with zipfile.ZipFile("x.pt", "w") as archive:
        archive.writestr("x/data.pkl", b"\x80\x02")
    assert "it is a PyTorch file" in refusal(1, subtract.path, "--input", "x.pt")


def test_scalars_and_the_types_of_ml_dtypes():
    model = compile_model("main (bfloat16 x) => (bfloat16 y) { y = Identity(x) }")
    np.save("x.npy", np.array(1.5, ml_dtypes.bfloat16))
    assert run(model, "--input", "x.npy").view(ml_dtypes.bfloat16).tolist() == 1.5
    assert "= 2.5" in run_tool("vm-run", model.path, "--input", "x=2.5")


def test_generated_inputs_are_valid_and_seeded(lookup, subtract):
    first = run(lookup, "--dim", "batch=3", "--dim", "seq=50")
    assert first.shape == (3, 50)
    assert set(first.flat) == {0, 10, 20, 30, 40}
    np.testing.assert_array_equal(run(lookup, "--dim", "batch=3", "--dim", "seq=50"), first)
    inputs = report(subtract, "--input", "x.npy")["inputs"]
    assert [(each["shape"], each["generated"]) for each in inputs] == [([2, 3], False), ([2, 3], True)]


def test_dry_run_needs_no_memory(subtract):
    found = report(subtract, "--dry-run", "--dim", f"n={2**40}")
    assert found["outputs"] == [{"name": "z", "dtype": "float32", "shape": [2**40, 3]}]
    assert found["arena_bytes"] == 0
    assert "scaling" not in found


def test_dry_run_models_the_speed_up_of_threads(lookup):
    flags = ("--dry-run", "--threads", 64, "--dim", "batch=1")
    assert report(lookup, *flags, "--dim", f"seq={2**30}")["scaling"]["ceiling"] == pytest.approx(64, rel=0.01)

    too_small_to_share = (*flags, "--dim", "seq=100")
    scaling = report(lookup, *too_small_to_share)["scaling"]
    (site,) = scaling["sites"]
    assert (scaling["ceiling"], site["nodes"], site["calls"], site["threads"]) == (1, ["lookup"], 1, 1)
    assert (site["share"], site["lost"]) == pytest.approx((1, 63 / 64))
    text = run_tool("vm-run", lookup.path, *too_small_to_share)
    assert "speed-up on 64 threads: at most 1.0x\n(a model, not a measurement" in text
    assert f"{site['kernel']}  lookup" in text


def test_expect(subtract):
    np.savez("case.npz", x=X, y=Y, z=X - Y)
    assert "output 'z' matches" in run_tool("vm-run", subtract.path, "--input", "case.npz", "--expect", "case.npz")
    for wrong, text in ((X - Y + 1e-2, "differs in 6 of 6"), (X * np.nan, "differs"), (X[:1], "float32[1, 3] was")):
        np.savez("wrong.npz", z=wrong)
        assert text in refusal(1, subtract.path, "--input", "case.npz", "--expect", "wrong.npz")
    assert "holds none of the outputs" in refusal(2, subtract.path, "--expect", _saved("inputs.npz", x=X))


def _saved(name, **arrays):
    np.savez(name, **arrays)
    return name


def test_bench_and_profile(lookup):
    found = report(lookup, "--bench", "--profile", "--threads", "3")
    assert found["threads"] == 3
    assert found["bench"]["runs"] >= 5
    assert any("lookup" in node for row in found["profile"] for node in row["nodes"])
    assert "GFLOP/s" in run_tool("vm-run", lookup.path, "--profile")


def test_the_trace_has_each_launch_of_one_run():
    model = compile_model("""main (float[n] x) => (float[n] y) <int64 turns = {3}, bool on = {1}> {
        y = Loop(turns, on, x) <body = turn (int64 i, bool go, float[n] a) => (bool more, float[n] b) {
            more = Identity(go)
            [step] b = Sin(a)
        }>
    }""")
    kernels = report(model, "--profile", "--trace", "t.json")["kernels"]
    events = sorted(json.loads(Path("t.json").read_text())["traceEvents"], key=lambda event: event["ts"])
    assert len(events) == sum(kernel["calls"] for kernel in kernels)
    assert sum("step" in str(event["args"]["nodes"]) for event in events) == 3
    assert all(0 <= a["ts"] <= a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(events))
    run_tool("vm-run", model.path, "--profile")
    assert Path(f"{model.path.stem}.trace.json").exists()


def test_a_sweep_times_each_size_that_the_model_takes():
    model = compile_model("""main (float[n] x) => (float[m, 2] y) <int64[2] pairs = {-1, 2}> {
        y = Reshape(x, pairs)
    }""")
    rows = report(model, "--bench", "--dim", "n=4..10")["sweep"]
    assert [(row["dims"]["n"], "refused" in row) for row in rows] == [(n, n % 2 == 1) for n in (4, 7, 8, 9, 10)]
    warm = rows[0]["bench"]
    assert 0 < warm["min_seconds"] <= warm["median_seconds"] <= warm["p90_seconds"] <= warm["p99_seconds"]
    assert rows[0]["first_run_seconds"] > 0
    assert "first seen" in run_tool("vm-run", model.path, "--bench", "--dim", "n=1..2")


def test_perf_is_told_where_the_kernels_lie(subtract):
    for model in (subtract.path, subtract.source):
        with subprocess.Popen([BIN / "vm-run", model], env=os.environ | {"VMX_PERF_MAP": "1"}) as process:
            pass
        symbols = Path(f"/tmp/perf-{process.pid}.map")
        lines = [line.split() for line in symbols.read_text().splitlines()]
        symbols.unlink()
        assert any(name == "nest_0" and int(size, 16) > 0 for _, size, name in lines)


def test_runs_onnx_directly(subtract):
    assert "= 0 1 2" in run_tool("vm-run", subtract.source, "--input", "x=1,2,3", "--input", "y=1,1,1")


@pytest.mark.parametrize(
    ("status", "arguments", "text"),
    [
        (2, ["--bogus"], "--bogus"),
        (2, ["--input", "w=x.npy"], "no input 'w'; it has 'x', 'y'"),
        (2, ["--input", "x=x.npy", "--input", "x=y.npy"], "given twice"),
        (2, ["--input", "x.npy"] * 3, "too many inputs"),
        (2, ["--input", "x=1,2"], "2 values do not fill"),
        (2, ["--dim", "m=2"], "no dimension 'm'; they have 'n'"),
        (2, ["--dim", "n"], "is not NAME=N"),
        (2, ["--dim", "n=5", "--input", "x.npy"], "a given input has 2"),
        (2, ["--dim", "n=1..5"], "needs --bench"),
        (2, ["--trace", "t.json"], "needs --profile"),
        (1, ["--profile", "--trace", "absent/t.json"], "absent/t.json"),
        (2, ["--threads", "-1"], "--threads"),
        (2, ["--dry-run", "--bench"], "--dry-run computes nothing"),
        (1, ["--device", "cuda:1"], "has no CUDA code"),
        (1, ["--input", "absent.npy"], "cannot open 'absent.npy'"),
        (1, ["--input", "x=1,2,3", "--input", "y.npy"], "input 'y' axis 0 is 2, but 'n' is 1"),
        (1, ["--output-dir", "x.npy"], "cannot create the folder"),
    ],
)
def test_refusals(subtract, status, arguments, text):
    assert text in refusal(status, subtract.path, *arguments)


def test_damaged_files(subtract, tmp_path):
    (tmp_path / "cut.vmx").write_bytes(subtract.path.read_bytes()[:-1])
    assert "'cut.vmx' is damaged" in refusal(1, "cut.vmx")
    assert "neither a .npy nor a .npz" in refusal(1, subtract.path, "--input", "cut.vmx")
    (tmp_path / "cut.npz").write_bytes((tmp_path / _saved("whole.npz", x=X)).read_bytes()[:-30])
    assert "damaged .npz" in refusal(1, subtract.path, "--input", "cut.npz")


def test_a_timeout_ends_an_endless_loop(subtract):
    endless = compile_model("""main (float[2] x) => (float[2] y) <bool on = {1}> {
        y = Loop("", on, x) <body = turn (int64 i, bool go, float[2] a) => (bool still, float[2] b) {
            still = Identity(go) b = Neg(a) }> }""")
    with pytest.raises(Refusal, match=r"still running after the --timeout of 0.05 s"):
        endless.report("--timeout", 0.05)
    assert subtract.report("--timeout", 1e6)["outputs"]


@pytest.mark.parametrize(
    ("limit", "count"), [("2", 2 << 20), ("0.5", 1 << 19), ("3k", 3072), ("1 MiB", 1 << 20), ("2MB", 2 * 10**6)]
)
def test_memory_limit_is_in_mebibytes_or_has_a_unit(subtract, limit, count):
    assert f"memory limit is {count}\n" in refusal(1, subtract.path, "--dim", "n=200000", "--memory-limit", limit)


@pytest.mark.parametrize("limit", ["lots", "G", "8X", "nan", "1e30"])
def test_memory_limit_that_cannot_be_read_is_named(subtract, limit):
    assert "--memory-limit" in refusal(2, subtract.path, "--memory-limit", limit)


@pytest.mark.parametrize(("level", "said"), [("INFO", "[info] loaded"), ("loud", "VMX_LOG is 'loud'; use error")])
def test_log_level_is_read_in_either_case_or_named(subtract, monkeypatch, level, said):
    monkeypatch.setenv("VMX_LOG", level)
    assert said in subprocess.run([BIN / "vm-run", subtract.path], capture_output=True, text=True, check=True).stderr
