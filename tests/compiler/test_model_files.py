"""Model files as people have them: saved on other systems, linked into caches, or not models at all."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from support import ROOT, Refusal, compile_model, floats, model_from_text, run_tool

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n"
WEIGHT = floats(5)


def save_with_external_data(path, location):
    """Saves the model alone. It adds WEIGHT, whose bytes it looks for at `location`."""
    model = model_from_text("main (float[5] x) => (float[5] y) { y = Add (x, w) }")
    tensor = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[5])
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=str(location))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def assert_adds_the_weight(path):
    np.testing.assert_array_equal(compile_model(path).run({"x": np.zeros(5, "f")})[0], WEIGHT)


def zipped():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("archive/data.pkl", pickle.dumps({}, 2))
    return archive.getvalue()


@pytest.mark.parametrize("start", ["", "\ufeff", "\ufeff\n\n", "# größe\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_gives_the_same_file_however_it_is_saved(tmp_path, start, newline):
    clean, folder = ROOT / "examples/scale.onnxtxt", tmp_path / "mes modèles 模型"
    folder.mkdir()
    (folder / "é t.onnxtxt").write_text(start + clean.read_text(), "utf-8", newline=newline)
    run_tool("vm-compile", folder / "é t.onnxtxt", "--target", "native")
    run_tool("vm-compile", clean, "-o", tmp_path / "clean.vmx", "--target", "native")
    assert (folder / "é t.vmx").read_bytes() == (tmp_path / "clean.vmx").read_bytes()


@pytest.mark.parametrize(("command", "name"), [("vm-compile", "model.onnx"), ("vm-run", "model.vmx")])
@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", "empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (zipped(), "PyTorch checkpoint"),
        (pickle.dumps({"weight": [1.0]}, 2), "PyTorch checkpoint"),
        ((8).to_bytes(8, "little") + b'{"w":{}}', "safetensors"),
        ("<ir_version: 8>".encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_lookalike_is_named(tmp_path, command, name, content, named):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(Refusal, match=f"it is .*{named}"):
        run_tool(command, tmp_path / name)


def test_an_executable_is_not_compiled_again(tmp_path):
    compiled = compile_model(ROOT / "examples/scale.onnxtxt")
    with pytest.raises(Refusal, match="it is a VMX executable"):
        run_tool("vm-compile", compiled.path, "-o", tmp_path / "again.vmx")


def test_a_cut_file_leaves_no_output(tmp_path):
    text = "main (float[n] x) => (float[n] y) { y = Neg (x) }"
    whole = model_from_text(text, weights={"unused": floats(100)}).SerializeToString()
    (tmp_path / "cut.onnx").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(Refusal, match="is not an ONNX model: it is damaged"):
        run_tool("vm-compile", tmp_path / "cut.onnx", "-o", tmp_path / "cut.vmx")
    assert [path.name for path in tmp_path.iterdir()] == ["cut.onnx"]


@pytest.mark.parametrize("location", ["poids é.bin", "./data/weights", "data/../weights"])
def test_external_data_inside_the_folder(tmp_path, monkeypatch, location):
    (tmp_path / "real/data").mkdir(parents=True)
    (tmp_path / "real" / location).write_bytes(WEIGHT.tobytes())
    assert_adds_the_weight(save_with_external_data(tmp_path / "real/model.onnx", location))
    (tmp_path / "link").symlink_to("real")
    assert_adds_the_weight(tmp_path / "link/model.onnx")
    monkeypatch.chdir(tmp_path / "real")
    assert_adds_the_weight(Path("model.onnx"))


@pytest.mark.parametrize("sharded", [(), ("2b",), ("1a", "2b")])
def test_external_data_in_the_hugging_face_cache(tmp_path, sharded):
    blobs = tmp_path / "models--a--b/blobs"
    save_with_external_data(blobs / "1a", "model.onnx_data")
    (blobs / "2b").write_bytes(WEIGHT.tobytes())
    for name in sharded:
        (tmp_path / "blobs" / name).mkdir(parents=True)
        (blobs / name).rename(tmp_path / "blobs" / name / "whole")
        (blobs / name).symlink_to(f"../../blobs/{name}/whole")
    snapshot = blobs.parent / "snapshots/3c/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1a")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2b")
    assert_adds_the_weight(snapshot / "model.onnx")


def test_a_file_in_the_ort_format_is_named(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    model = model_from_text("main (float[5] x) => (float[5] y) { y = Relu (x) }")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    with pytest.raises(Refusal, match=r"\.ort format; use the \.onnx file"):
        compile_model(tmp_path / "model.ort")


@pytest.mark.parametrize("location", ["../models-old/w", "a/../../models-old/w", "{outside}", "link", "linked/w", ""])
def test_external_data_may_not_lead_out_of_the_folder(tmp_path, location):
    outside = tmp_path / "models-old/w"
    outside.parent.mkdir()
    outside.write_bytes(WEIGHT.tobytes())
    path = save_with_external_data(tmp_path / "models/model.onnx", location.format(outside=outside))
    (path.parent / "link").symlink_to(outside)
    (path.parent / "linked").symlink_to(outside.parent)
    with pytest.raises(Refusal, match="leads out of the model's folder"):
        compile_model(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is missing: cannot open '.*weights'"), (LFS_POINTER, "Git LFS pointer"), (bytes(8), "needs 20 bytes")],
    ids=["missing", "pointer", "short"],
)
def test_wrong_external_data_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "weights").write_bytes(content)
    with pytest.raises(Refusal, match=message):
        compile_model(save_with_external_data(tmp_path / "model.onnx", "weights"))
