"""Models and inputs."""

import os
import re

import numpy as np
import onnx
import onnx.parser


def model_from_text(text, opset=18, weights=None):
    """Parses ONNX text, which may leave out the <...> header. `weights` maps the names of initializers to arrays."""
    if not re.match(r"(\s*#.*\n)*\s*<", text):
        ir_version = max(8, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]))
        text = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]> {text}'
    model = onnx.parser.parse_model(text)
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def as_file(model, folder):
    """The path of a binary file that holds `model`, which is a ModelProto, ONNX text or a path."""
    if isinstance(model, os.PathLike):
        if not os.fspath(model).endswith(".onnxtxt"):
            return model
        model = model.read_text()
    path = folder / "model.onnx"
    onnx.save(model_from_text(model) if isinstance(model, str) else model, path)
    return path


def floats(*shape, seed=0, dtype=np.float32):
    """Normally distributed numbers. Two arrays of one shape are equal unless their seeds differ."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(low, high, *shape, seed=0, dtype=np.int64):
    """Integers from `low` up to, but without, `high`."""
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)
