"""Models of many nodes, and of gigabytes. The files of the latter are sparse: zeros, but for a few numbers."""

import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from support import BIN, assert_matches_onnxruntime, model_from_text, networks, run_tool


def add_external(model, folder, name, shape, dtype):
    """Adds an initializer in a file of its own, and returns its memory."""
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    tensor = model.graph.initializer.add(name=name, data_type=code, dims=shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=name)
    return np.memmap(folder / name, dtype, "w+", shape=shape)


def peak_bytes_of(*command):
    """From a fresh process, since a child's peak starts at its parent's size."""
    program = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)"""
    return int(subprocess.check_output([sys.executable, "-c", program, *command]))


@pytest.mark.full
def test_external_data_over_4_gb(tmp_path):
    rows, columns = 1_100_000, 1000
    model = model_from_text(f"main (int64[n] ids) => (float[n, {columns}] y) {{ y = Gather (table, ids) }}")
    table = add_external(model, tmp_path, "table", (rows, columns), np.float32)
    table[-1] = np.arange(columns) + 0.1
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    run_tool("vm-run", tmp_path / "model.onnx", "--input", f"ids=0,{rows - 1}", "--output-dir", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), table[[0, -1]])


@pytest.fixture
def output(tmp_path):
    if shutil.disk_usage(tmp_path).free < 12 << 30:
        pytest.skip("it needs 12 GB of free disk")
    yield tmp_path / "model.vmx"
    (tmp_path / "model.vmx").unlink(missing_ok=True)


@pytest.mark.full
@pytest.mark.parametrize(
    ("dtype", "spelling", "total"), [(np.float32, "float", 17 << 28), (np.float16, "float16", 2 << 30)]
)
def test_weights_are_packed_in_less_than_one_and_a_half_times_their_size(tmp_path, output, dtype, spelling, total):
    """Layer k moves column k to the next, so only all of them in order bring the first column to its place."""
    width = 2048
    layers = total // (width * width * np.dtype(dtype).itemsize)
    body = " ".join(f"x{k + 1} = MatMul (x{k}, w{k})" for k in range(layers))
    model = model_from_text(f"main ({spelling}[n, {width}] x0) => ({spelling}[n, {width}] x{layers}) {{ {body} }}")
    for k in range(layers):
        weights = add_external(model, tmp_path, f"w{k}", (width, width), dtype)
        weights[k, k + 1], weights[k, -1] = 1, 0.1
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    assert peak_bytes_of(BIN / "vm-compile", tmp_path / "model.onnx", "--target", "native") < 1.5 * total
    assert output.stat().st_size > total
    np.save(tmp_path / "x.npy", np.eye(1, width, dtype=dtype))
    run_tool("vm-run", output, "--verify", "--input", tmp_path / "x.npy", "--output-dir", tmp_path)
    expected = np.eye(1, width, layers, dtype)
    expected[0, -1] = 0.1
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), expected)


@pytest.mark.full
def test_ten_times_the_nodes_of_bert_base():
    class Deep(networks.Decoder):
        LAYERS = 250

    network = Deep()
    assert len(network.model.graph.node) > 12_000
    assert_matches_onnxruntime(network.model, network.feeds(1, 3, 2))
