"""Models of gigabytes. Their files are sparse: zeros, but for a few numbers."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from support import BIN, model_from_text, run_tool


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


def test_external_data_over_4_gb(tmp_path):
    rows, columns = 1_100_000, 1000
    model = model_from_text(f"main (int64[n] ids) => (float[n, {columns}] y) {{ y = Gather (table, ids) }}")
    table = add_external(model, tmp_path, "table", (rows, columns), np.float32)
    table[-1] = np.arange(columns) + 0.1
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    run_tool("vm-run", tmp_path / "model.onnx", "--input", f"ids=0,{rows - 1}", "--output-dir", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), table[[0, -1]])


@pytest.mark.parametrize(("dtype", "spelling"), [(np.float32, "float"), (np.float16, "float16")])
def test_weights_are_packed_in_less_than_one_and_a_half_times_their_size(tmp_path, dtype, spelling):
    width, total = 2048, 2 << 30
    layers = total // (width * width * np.dtype(dtype).itemsize)
    body = " ".join(f"x{k + 1} = MatMul (x{k}, w{k})" for k in range(layers))
    model = model_from_text(f"main ({spelling}[n, {width}] x0) => ({spelling}[n, {width}] x{layers}) {{ {body} }}")
    for k in range(layers):
        add_external(model, tmp_path, f"w{k}", (width, width), dtype)[0, :2] = (1, 0.1)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    assert peak_bytes_of(BIN / "vm-compile", tmp_path / "model.onnx", "--target", "native") < 1.5 * total
    np.save(tmp_path / "x.npy", np.ones((1, width), dtype))
    run_tool("vm-run", tmp_path / "model.vmx", "--input", tmp_path / "x.npy", "--output-dir", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy")[0, :3], np.array([1, 0.1, 0], dtype))
