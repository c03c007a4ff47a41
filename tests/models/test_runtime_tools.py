"""What ONNX Runtime's quantisers, optimisers and converter write, against ONNX Runtime on the same file."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import vmx
from support import ROOT, floats, integers, model_from_text, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore")


def bert(path):
    shutil.copy(ROOT / "tests/models/exports/bert-torchscript-eager-opset17.onnx", path)
    names = [each.name for each in onnx.load(path).graph.input]
    return lambda seed: {
        name: integers(0, 20, 2, 9, seed=seed) if "input" in name else np.ones((2, 9), np.int64) for name in names
    }


def convolutional(path):
    """A residual block, a gate, a branch and a head."""
    text = """main (float[n, 8, 12, 12] x) => (float[n, 10] y) {
        a = Conv <pads=[1,1,1,1]> (x, w1, b1)  r = Relu(a)
        d = Conv <pads=[1,1,1,1], group=32> (r, w2)  l = LeakyRelu(d)  s = Add(l, r)
        m = GlobalAveragePool(s)  e = Conv(m, w3)  g = Sigmoid(e)  t = Mul(s, g)
        p = MaxPool <kernel_shape=[2,2], strides=[2,2]> (t)  q = AveragePool <kernel_shape=[2,2], strides=[2,2]> (t)
        c = Concat <axis=1> (p, q)  f = Flatten(c)  h = Gemm <transB=1> (f, w4, b1)  k = Relu(h)
        z = MatMul(k, w5)  y = Softmax(z)
    }"""
    shapes = {
        "w1": (32, 8, 3, 3),
        "b1": (32,),
        "w2": (32, 1, 3, 3),
        "w3": (32, 32, 1, 1),
        "w4": (32, 2304),
        "w5": (32, 10),
    }
    weights = {name: floats(*shape) / np.float32(np.prod(shape[1:]) ** 0.5) for name, shape in shapes.items()}
    onnx.save(model_from_text(text, weights=weights), path)
    return lambda seed: {"x": floats(3, 8, 12, 12, seed=seed)}


def recurrent(path):
    text = """main (int64[t, n] ids) => (float[t, 1, n, 8] y) {
        x = Gather(table, ids)  h = LSTM <hidden_size=32> (x, w, r)  y = MatMul(h, out)
    }"""
    shapes = {"table": (50, 32), "w": (1, 128, 32), "r": (1, 128, 32), "out": (32, 8)}
    onnx.save(
        model_from_text(text, 21, {name: floats(*shape, seed=k) / 4 for k, (name, shape) in enumerate(shapes.items())}),
        path,
    )
    return lambda seed: {"ids": integers(0, 50, 7, 2, seed=seed)}


def dynamic(source, path, feeds):
    # Weights of 7 bits keep ONNX Runtime's own sums exact on every CPU.
    quantization.quantize_dynamic(
        source, path, reduce_range=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}
    )


def static(**settings):
    def tool(source, path, feeds):
        class Reader(quantization.CalibrationDataReader):
            samples = map(feeds, range(4))

            def get_next(self):
                return next(self.samples, None)

        quantization.quantize_static(source, path, Reader(), reduce_range=True, **settings)

    return tool


def four_bits(source, path, feeds):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=16, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def normal_floats(source, path, feeds):
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def transformer(source, path, feeds):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), opt_level=0).save_model_to_file(str(path))


def halves(source, path, feeds):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), path)


def saved(level):
    def tool(source, path, feeds):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(source, options)

    return tool


OPERATORS = static(quant_format=QuantFormat.QOperator, activation_type=QuantType.QUInt8)
WIDE = static(activation_type=QuantType.QUInt16, extra_options={"UseQDQContribOps": True})


@pytest.mark.parametrize(
    ("network", "tools", "written"),
    [
        (convolutional, [OPERATORS], "QGemm QLinearAdd QLinearMul QLinearConcat QLinearSoftmax QLinearAveragePool"),
        (convolutional, [static(activation_type=QuantType.QUInt8), saved("EXTENDED")], "QLinearGlobalAveragePool"),
        (convolutional, [WIDE], "QuantizeLinear"),
        (convolutional, [saved("EXTENDED")], "FusedConv FusedGemm"),
        (convolutional, [dynamic, saved("BASIC")], "ConvInteger"),
        (recurrent, [dynamic, saved("EXTENDED")], "DynamicQuantizeLSTM DynamicQuantizeMatMul"),
        (recurrent, [four_bits], "GatherBlockQuantized MatMulNBits"),
        (bert, [normal_floats], "MatMulBnb4"),
        (bert, [dynamic, saved("EXTENDED")], "MatMulIntegerToFloat"),
        (bert, [transformer, dynamic], "SkipLayerNormalization"),
        (bert, [dynamic, transformer], "SkipLayerNormalization"),
        (bert, [transformer, halves], "SkipLayerNormalization"),
        (bert, [OPERATORS], "QLinearMatMul QLinearAdd"),
    ],
    ids=lambda value: value.replace(" ", "-") if isinstance(value, str) else None,
)
def test_it_runs_on_tuned_kernels_and_agrees(tmp_path, network, tools, written):
    plain = path = tmp_path / "plain.onnx"
    feeds = network(path)
    for step, tool in enumerate(tools):
        source, path = path, tmp_path / f"{step}.onnx"
        tool(source, path, feeds)
    assert set(written.split()) <= {node.op_type for node in onnx.load(path).graph.node}

    remarks = []
    compiled = vmx.compile(path, tmp_path / "model.vmx", target="native", explain=remarks.extend)
    assert not [remark for remark in remarks if remark.is_fallback]
    got, (want, *_), (exact, *_) = (
        vmx.load(compiled).run(feeds(9))[0],
        *run_onnxruntime(path, feeds(9)),
        *run_onnxruntime(plain, feeds(9)),
    )
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    # One code that is rounded the other way changes later ones, so the measure is what the tool itself has changed.
    assert np.linalg.norm(got - want) <= max(np.linalg.norm(want - exact), 1e-5 * np.linalg.norm(want))
