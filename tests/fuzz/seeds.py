"""Writes the first corpus of a fuzzer.

Usage: PYTHONPATH=tests python -m tests.fuzz.seeds executable|array|model FOLDER
"""

import io
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import vmx
from support.single_nodes import SINGLES
from tests.onnx_suite.cases import load_cases, with_symbolic_sizes
from tests.random_graphs.steps import generate

TESTS = Path(__file__).parents[1]
LONGEST = 16384


def executable():
    with tempfile.TemporaryDirectory() as folder:
        paths = list(TESTS.glob("compatibility/*/*.vmx"))
        for source in TESTS.glob("cases/*.onnxtxt"):
            paths.append(vmx.compile(source, Path(folder, source.name), target="native,cuda"))
        for path in paths:
            content = path.read_bytes()
            (size,) = struct.unpack_from("<Q", content, 24)
            yield content[64 : 64 + size]


def array():
    def saved(save, *arguments, **options):
        file = io.BytesIO()
        save(file, *arguments, **options)
        return file.getvalue()

    for dtype in ["?", "i1", ">i2", "u4", "i8", "f2", ">f4", "f8", "V2"]:
        for shape, version in [((), 1), ((0, 2), 2), ((2, 3, 2), 3)]:
            yield saved(np.lib.format.write_array, np.zeros(shape, dtype, order="F"), (version, 0))
    for save in (np.savez, np.savez_compressed):
        yield saved(save, np.arange(5), named=np.ones((2, 3), "f"))


def model():
    for source in TESTS.glob("cases/*.onnxtxt"):
        yield source.read_bytes()
        yield onnx.parser.parse_model(source.read_text()).SerializeToString()
    for seed in range(300):
        graph, outputs = generate(seed)
        yield graph.model(outputs)[0].SerializeToString()
    for single in SINGLES:
        yield from (single.model().SerializeToString(), without_large_weights(single.model()))
    for case in load_cases():
        if not case.out_of_scope and "expanded" not in case.name:
            yield from (case.model, with_symbolic_sizes(case.model), with_constant_operands(case))


def without_large_weights(proto):
    """They become inputs."""
    for tensor in [each for each in proto.graph.initializer if each.ByteSize() > 256]:
        proto.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        proto.graph.initializer.remove(tensor)
    return proto.SerializeToString()


def with_constant_operands(case):
    """As exporters write it: all inputs but the first are initializers."""
    proto = onnx.load_from_string(case.model)
    for declared, value in list(zip(proto.graph.input, case.data_sets[0][0], strict=False))[1:]:
        if isinstance(value, np.ndarray):
            proto.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
    return proto.SerializeToString()


if __name__ == "__main__":
    corpus = Path(sys.argv[2])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate({"executable": executable, "array": array, "model": model}[sys.argv[1]]()):
        if len(seed) <= LONGEST:
            (corpus / f"seed-{number}").write_bytes(seed)
