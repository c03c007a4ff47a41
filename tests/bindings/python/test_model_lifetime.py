"""A loaded model does not depend on the files that it came from."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import vmx
from support import floats, model_from_text


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("load", [vmx.load, vmx.InferenceSession])
def test_a_loaded_model_keeps_no_hold_on_its_files(tmp_path, load, is_external):
    table, bias = floats(600, 1024), floats(1024)
    text = "main (int64[n] ids) => (float[] y) { rows = Gather(table, ids) y = Add(rows, bias) }"
    model = model_from_text(text, weights={"table": table, "bias": bias})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=is_external, location="weights")
    loaded = load(tmp_path / "model.onnx")
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    feeds = {"ids": np.array([0, 599])}
    results = loaded.run(feeds) if load is vmx.load else loaded.run(None, feeds)
    np.testing.assert_array_equal(results[0], table[[0, 599]] + bias)
