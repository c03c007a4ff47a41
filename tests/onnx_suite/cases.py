"""The test cases, and which of them are in scope."""

import os
import pickle
import warnings
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnx.numpy_helper

RANDOM_OPERATORS = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}
TEXT_OPERATORS = {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"}
RANDOM = "one generator's random numbers"


@dataclass(frozen=True)
class Case:
    name: str
    operator: str  # the one under test, also where the model holds its function body instead
    model: bytes
    data_sets: list  # pairs of inputs and outputs
    rtol: float
    atol: float
    out_of_scope: str | None  # the reason


def load_cases():
    """All cases. They are generated once for each release of onnx and of ml_dtypes."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vmx")
    path = folder / f"onnx-node-tests-{onnx.__version__}-{version('ml_dtypes')}.pickle"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps(_generate()))
        draft.replace(path)
    records = pickle.loads(path.read_bytes())
    models = {name: onnx.load_from_string(model) for name, model, *_ in records}
    cases = []
    for name, model, data_sets, rtol, atol in records:
        original = models.get(name.partition("_expanded")[0], models[name])
        operator = original.graph.node[-1].op_type
        cases.append(Case(name, operator, model, data_sets, rtol, atol, _out_of_scope(original, data_sets[0][0])))
    return cases


def with_symbolic_sizes(serialized):
    """The model with every size of every input anonymous."""
    model = onnx.load_from_string(serialized)
    for each in model.graph.input:
        for dim in _tensor_type(each.type).shape.dim:
            dim.Clear()
    return model.SerializeToString()


def _generate():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        tests = sorted(collect_testcases(), key=lambda test: test.name)
    return [
        (test.name, test.model.SerializeToString(), _as_arrays(test.data_sets), test.rtol, test.atol) for test in tests
    ]


def _as_arrays(value):
    if isinstance(value, list | tuple):
        return [_as_arrays(each) for each in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def _tensor_type(type_proto):
    kind = type_proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _tensor_type(getattr(type_proto, kind).elem_type)
    return type_proto.tensor_type


def _out_of_scope(model, inputs):
    graph = model.graph
    domains = {node.domain for node in graph.node}
    operators = {node.op_type for node in graph.node}
    if any(domain.endswith(".training") for domain in domains):
        return "training"
    if "ImageDecoder" in operators:
        return "image decoding"
    if operators & TEXT_OPERATORS:
        return "text processing"
    drops_at_random = "Dropout" in operators and len(inputs) == 3 and inputs[1] != 0 and inputs[2]
    return RANDOM if drops_at_random or operators & RANDOM_OPERATORS else None
