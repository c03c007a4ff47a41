import multiprocessing
import os
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import vmx
from support import ROOT, call, model_from_text, run_tool

SIZE = 4096


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VMX_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("VMX_CACHE_BYTES", raising=False)
    return tmp_path / "cache"


def adding(value, size=SIZE):
    weights = {"w": np.arange(size, dtype=np.float32) + value}
    return model_from_text("main (float[n, 1] x) => (float[n, k] y) { y = Add(x, w) }", weights=weights)


def added_by(source, **options):
    return vmx.load(source, **options).run([[[0]]])[0][0, 0]


def entries(cache):
    return {path.name: path.stat().st_ino for path in cache.glob("*")}


def test_every_model_is_compiled_once(cache, tmp_path):
    onnx.save(adding(1, size=8), tmp_path / "model.onnx")
    assert added_by(adding(1, size=8)) == 1
    first = entries(cache)
    assert added_by(tmp_path / "model.onnx") == 1
    run_tool("vm-run", tmp_path / "model.onnx")
    assert entries(cache) == first
    assert len(first) == 1


def test_a_second_start_does_not_open_the_compiler_even_for_a_variant(tmp_path):
    onnx.save(model_from_text("main (float[] x) => (float[] y) { y = Neg(x) }"), tmp_path / "model.onnx")
    script = (
        "import sys, vmx; vmx.load(sys.argv[1]).run([[1.0]]); print('vmx-compiler' in open('/proc/self/maps').read())"
    )
    assert [call(sys.executable, "-c", script, tmp_path / "model.onnx") for _ in range(2)] == ["True\n", "False\n"]


def test_a_model_from_the_cache_still_warns_of_fallbacks(cache, caplog):
    text = "main (float[1, 4, h, w] x, float[4, 1, k, k] f) => (float[] y) { y = Conv<group=4>(x, f) }"
    model = model_from_text(text)
    for _ in range(2):
        vmx.load(model, device="cuda")
    assert len(entries(cache)) == 1
    assert ["a fallback" in record.getMessage() for record in caplog.records] == [True, True]


def test_options_are_part_of_the_key():
    assert vmx.load(adding(1)).inputs[0].shape == ("n", 1)
    assert vmx.load(adding(1), dims={"n": 2}).inputs[0].shape == (2, 1)


def test_external_data_is_part_of_the_key(cache, tmp_path):
    onnx.save(adding(1), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    assert added_by(tmp_path / "model.onnx") == 1
    (tmp_path / "weights").write_bytes(np.full(SIZE, 2, np.float32).tobytes())
    assert added_by(tmp_path / "model.onnx") == 2
    assert len(entries(cache)) == 2


def test_damaged_entry_is_replaced(cache):
    added_by(adding(1))
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole.replace(np.float32([1, 2]).tobytes(), np.float32([9, 2]).tobytes()))
    assert entry.read_bytes() != whole
    assert added_by(adding(1)) == 1
    assert entry.read_bytes() == whole


def test_keeps_to_its_bound_and_spares_other_files(cache, monkeypatch):
    added_by(adding(1))
    (oldest,) = cache.iterdir()
    (cache / "mine.vmx").write_bytes(bytes(10**6))
    monkeypatch.setenv("VMX_CACHE_BYTES", str(int(2.5 * oldest.stat().st_size)))
    assert [added_by(adding(value)) for value in (2, 3)] == [2, 3]
    assert len(entries(cache)) == 3
    assert not oldest.exists()
    assert (cache / "mine.vmx").exists()


def test_unusable_folder_is_passed_over(cache):
    cache.write_text("not a folder")
    assert added_by(adding(1)) == 1
    cache.unlink()
    cache.mkdir()
    cache.chmod(0o777)
    assert added_by(adding(1)) == 1
    assert entries(cache) == {}


def test_entry_that_is_cut_or_empty_is_replaced(cache):
    added_by(adding(1))
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    for length in (0, 40, len(whole) - 1):
        entry.unlink()
        entry.write_bytes(whole[:length])
        assert added_by(adding(1)) == 1
        assert entry.read_bytes() == whole


def is_mapped(folder):
    return str(folder) in Path("/proc/self/maps").read_text()


def use_read_only(cache):
    if os.geteuid() == 0:  # whom permissions would not stop
        os.chdir(cache)
        os.environ["VMX_CACHE_DIR"] = "."
        os.seteuid(65534)
    assert not is_mapped(cache)
    model = vmx.load(adding(1))
    assert is_mapped(cache)
    return model.run([[[0]]])[0][0, 0], added_by(adding(2))


def test_read_only_folder_is_used(cache):
    added_by(adding(1))
    cache.chmod(0o555)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(use_read_only, [cache]) == (1, 2)
    cache.chmod(0o700)
    assert len(entries(cache)) == 1


def test_each_setting_that_changes_the_file_has_its_own_entry(cache, monkeypatch):
    monkeypatch.delenv("VMX_CHECK_MEMORY", raising=False)
    monkeypatch.delenv("VMX_CPU_LEVEL", raising=False)
    choices = [{}, {"dims": {"n": 1}}, {"ignore_dim_names": True}, {"winograd": False}, {"precision": "fp32"}]
    choices += [{"weights": "int8"}, {"shapes": {"x": [2, 1]}}]
    for options in choices:
        vmx.load(adding(1), **options)
    monkeypatch.setenv("VMX_CHECK_MEMORY", "0")
    vmx.load(adding(1), verify=True, threads=1)
    assert len(entries(cache)) == len(choices)
    for count, variable in enumerate([("VMX_CHECK_MEMORY", "1"), ("VMX_CPU_LEVEL", "x86-64-v2")], len(choices) + 1):
        monkeypatch.setenv(*variable)
        vmx.load(adding(1))
        assert len(entries(cache)) == count


def test_no_variable_is_read_that_the_key_has_not_been_weighed_for():
    sources = [path for folder in ("compiler", "format", "vm") for path in (ROOT / folder).rglob("*.[ch]*")]
    read = {name for path in sources for name in re.findall(r'(?:getenv|InEnvironment)\("(\w+)"', path.read_text())}
    leave_the_file_alone = {"VMX_LOG", "VMX_PERF_MAP", "PERF_BUILDID_DIR"}
    leave_the_file_alone |= {"VMX_CUDA_DRIVER", "VMX_CUBLASLT", "VMX_CUDA_GRAPHS", "VMX_PTXAS"}  # a session keeps PTX
    assert read - leave_the_file_alone == {"VMX_CHECK_MEMORY", "VMX_CPU_LEVEL"}


@pytest.mark.parametrize(
    ("text", "count"),
    [
        *[(text, 8 << 30) for text in ("8G", "8g", "8Gi", "8GiB", " 8 gib ", "8192M", "8_589_934_592")],
        *[("8GB", 8 * 10**9), ("1.5k", 1536), ("2kB", 2000), ("1e9", 10**9), ("1T", 1 << 40), ("7B", 7), ("0G", 0)],
    ],
)
def test_sizes_have_units(text, count):
    assert vmx._sizes.parse_bytes("the size", text) == count


@pytest.mark.parametrize(("limit", "count"), [("8G", 1), ("", 1), ("1K", 0), ("0", 0), ("-1", 0)])
def test_bound_may_have_a_unit(cache, monkeypatch, limit, count):
    monkeypatch.setenv("VMX_CACHE_BYTES", limit)
    assert added_by(adding(1)) == 1
    assert len(entries(cache)) == count


@pytest.mark.parametrize("limit", ["lots", "G", "8X", "8iB", "1,5G", "inf", "-1G"])
def test_bound_that_cannot_be_read_is_named(monkeypatch, limit):
    monkeypatch.setenv("VMX_CACHE_BYTES", limit)
    with pytest.raises(vmx.InvalidArgumentError, match=f"VMX_CACHE_BYTES is '{limit}'"):
        vmx.load(adding(1))


def added_by_adding(value):
    return added_by(adding(value))


def test_processes_share_it_while_they_evict_each_others_entries(cache, monkeypatch):
    added_by(adding(0))
    monkeypatch.setenv("VMX_CACHE_BYTES", str(int(2.5 * next(cache.iterdir()).stat().st_size)))
    values = [number // 2 % 5 for number in range(60)]
    with multiprocessing.get_context("fork").Pool(4) as pool:
        assert pool.map(added_by_adding, values, chunksize=1) == values
