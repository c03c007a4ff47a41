import numpy as np
import onnx

from support import model_from_text, run_tool


def test_external_data_over_2_gb(tmp_path):
    rows, columns = 600_000, 1000
    table = np.memmap(tmp_path / "table", np.float32, "w+", shape=(rows, columns))  # a sparse file
    table[-1] = np.arange(columns)
    table.flush()
    model = model_from_text(f"main (int64[n] ids) => (float[n, {columns}] y) {{ y = Gather (table, ids) }}")
    tensor = model.graph.initializer.add(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows, columns])
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="table")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    run_tool("vm-run", tmp_path / "model.onnx", "--input", f"ids=0,{rows - 1}", "--output-dir", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), table[[0, -1]])
