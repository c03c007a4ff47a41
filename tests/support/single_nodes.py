"""Models of one node each: ONNX Runtime's quantised, fused and experimental operators, and those of ai.onnx.ml."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from ml_dtypes import int4, uint4

from support.models import floats, integers

MICROSOFT, ML = "com.microsoft", "ai.onnx.ml"


@dataclass
class Given:
    """An input of the model. Its first size is unknown while compiling. Other operands are initializers."""

    array: np.ndarray


@dataclass
class Single:
    operator: str
    operands: list
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    domain: str = MICROSOFT
    opset: int = 1

    def feeds(self):
        return {f"i{k}": each.array for k, each in enumerate(self.operands) if isinstance(each, Given)}

    def model(self):
        names = ["" if each is None else f"i{k}" for k, each in enumerate(self.operands)]
        outputs = [f"o{k}" for k in range(self.outputs)]
        node = onnx.helper.make_node(self.operator, names, outputs, domain=self.domain, **self.attributes)
        inputs = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), [None, *x.shape[1:]][: x.ndim]
            )
            for name, x in self.feeds().items()
        ]
        weights = [
            onnx.numpy_helper.from_array(np.asarray(each), name)
            for name, each in zip(names, self.operands, strict=True)
            if name and not isinstance(each, Given)
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        if self.outputs == 4:  # ONNX Runtime does not infer the type of attention's scores
            results[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        graph = onnx.helper.make_graph([node], "g", inputs, results, weights)
        opsets = [onnx.helper.make_opsetid(*pair) for pair in {"": 21, self.domain: self.opset}.items()]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def u8(*shape, seed=0):
    return integers(0, 256, *shape, seed=seed, dtype=np.uint8)


def i8(*shape, seed=0):
    """Small enough that ONNX Runtime's sums of 16 bits do not saturate on any CPU."""
    return integers(-63, 64, *shape, seed=seed, dtype=np.int8)


def scales(*shape, size=0.02):
    return np.float32(size) * (1 + np.abs(floats(*shape)))


def coded(codes, scale=0.05, zero=120):
    return [codes, np.float32(scale), np.uint8(zero)]


def texts(*words):
    return np.array(words, object)


RESULT = coded(None, 0.0437, 131)[1:]
X, Y = coded(Given(u8(2, 6, 7, 5))), coded(Given(u8(2, 6, 7, 5, seed=1)), 0.03, 99)
IMAGE, ROWS = Given(floats(2, 4, 7, 6)), Given(floats(5, 64))
POOL = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
IDS = Given(integers(0, 9, 2, 5, dtype=np.int32))

QUANTIZED = [
    Single("QuantizeLinear", [IMAGE, np.float32(0.01), np.int16(3)]),
    Single("QuantizeLinear", [IMAGE, scales(4), u8(4)]),
    Single("DequantizeLinear", [X[0], scales(7), u8(7)], {"axis": 2}),
    Single("QLinearAdd", [*X, *Y, *RESULT]),
    Single(
        "QLinearAdd",
        [
            Given(i8(3, 5)),
            np.float32(0.1),
            np.int8(3),
            i8(5),
            np.float32(0.2),
            np.int8(-9),
            np.float32(0.31),
            np.int8(0),
        ],
    ),
    Single("QLinearMul", [*X, *coded(u8(6, 1, 1)), *RESULT]),
    Single("QLinearSigmoid", [*X, *coded(None, 1 / 256, 0)[1:]]),
    Single("QLinearLeakyRelu", [*X, *RESULT], {"alpha": 0.2}),
    *(Single("QLinearSoftmax", [*X, *coded(None, 1 / 256, 0)[1:]], {"axis": 2, "opset": opset}) for opset in (11, 13)),
    *(Single("QLinearGlobalAveragePool", [*X, *RESULT], {"channels_last": last}) for last in (0, 1)),
    *(Single("QLinearAveragePool", [*X, *RESULT], POOL | {"channels_last": k, "count_include_pad": k}) for k in (0, 1)),
    Single("QLinearConcat", [*RESULT, *X, *Y], {"axis": -2}),
    Single("QLinearWhere", [Given(floats(7, 1) > 0), *X, *Y, *RESULT]),
    Single(
        "QLinearConv", [*X, i8(8, 5, 3, 2), scales(8, size=0.001), np.int8(0), *RESULT], POOL | {"channels_last": 1}
    ),
    Single("NhwcMaxPool", [X[0]], POOL),
    Single(
        "QGemm",
        [
            *coded(Given(u8(5, 64))),
            i8(9, 64),
            scales(9, size=0.001),
            np.zeros(9, np.int8),
            np.int32(i8(9)) * 50,
            *RESULT,
        ],
        {"transB": 1},
    ),
    Single("QGemm", [*coded(Given(u8(64, 5))), *coded(u8(64, 9), 0.001)], {"transA": 1, "alpha": 0.5}),
    Single("MatMulInteger16", [Given(np.int16(i8(5, 8)) * 99), np.int16(i8(8, 3)) * 77]),
    Single(
        "MatMulIntegerToFloat",
        [Given(u8(2, 5, 64)), i8(64, 9), np.float32(0.01), scales(9), np.uint8(7), i8(9), floats(9)],
    ),
    Single("DynamicQuantizeMatMul", [ROWS, i8(64, 9), scales(9), None, floats(9)]),
    Single("DynamicQuantizeMatMul", [ROWS, *coded(u8(64, 9))]),
    *(
        Single(
            "DynamicQuantizeLSTM",
            [
                Given(floats(4, 2, 8)),
                i8(2, 8, 24),
                i8(2, 6, 24),
                floats(2, 48),
                None,
                floats(2, 2, 6),
                None,
                None,
                *[scales(*shape, size=0.004), np.zeros(shape, np.int8)] * 2,
            ],
            {"hidden_size": 6, "direction": "bidirectional"},
            outputs=3,
        )
        for shape in [(2,), (2, 24)]
    ),
    Single(
        "QAttention",
        [
            Given(u8(2, 5, 16)),
            i8(16, 48),
            floats(48),
            np.float32(0.01),
            scales(48, size=0.005),
            Given(np.int32([5, 3])),
            np.uint8(128),
            None,
            floats(2, 2, 2, 3, 8),
        ],
        {"num_heads": 2, "unidirectional": 1},
        outputs=2,
    ),
    Single(
        "QEmbedLayerNormalization",
        [IDS, IDS, u8(9, 16), u8(7, 16), u8(10, 16), u8(16), u8(16, seed=1), None, *scales(5), *u8(5)],
        outputs=2,
    ),
    Single(
        "MatMulNBits", [ROWS, u8(9, 2, 16), scales(9, 2)], {"K": 64, "N": 9, "block_size": 32, "weight_prepacked": 0}
    ),
    *(
        Single(
            "MatMulBnb4",
            [Given(floats(5, 21)), u8(95), scales(12)],
            {"K": 21, "N": 9, "block_size": 16, "quant_type": kind},
        )
        for kind in (0, 1)
    ),
    *(
        Single("GatherBlockQuantized", [u8(9, 48), IDS, scales(9, 24 // bits)], {"bits": bits, "block_size": 16})
        for bits in (4, 8)
    ),
    Single("GatherBlockQuantized", [u8(9, 24), IDS, scales(9, 3), u8(9, 2)], {"block_size": 16}),
    Single(
        "GatherBlockQuantized",
        [(u8(9, 40) % 16).astype(uint4), IDS, scales(9, 3), (u8(9, 3) % 16).astype(uint4)],
        {"block_size": 16},
    ),
    Single(
        "GatherBlockQuantized",
        [(i8(40, 6) // 8).astype(int4), Given(np.array([-1, 17, 3])), scales(3, 6)],
        {"block_size": 16, "quantize_axis": 0},
    ),
]

SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 2.0,
}
ROUTED = [ROWS, Given(floats(5, 6))]
EXPERTS = [
    *(
        Single(
            "MoE",
            [*ROUTED, floats(6, 32, 64) / 8, floats(6, 32), floats(6, 64, 32) / 8, floats(6, 64)],
            {"k": 2, "activation_type": name, "normalize_routing_weights": k % 2},
        )
        for k, name in enumerate(["relu", "gelu", "silu"])
    ),
    Single("MoE", [*ROUTED, floats(6, 64, 64) / 8, None, floats(6, 64, 32) / 8], SWIGLU | {"k": 3}),
    Single(
        "QMoE",
        [*ROUTED, u8(6, 64, 32), scales(6, 64), floats(6, 64), u8(6, 64, 16), scales(6, 64), floats(6, 64)],
        SWIGLU | {"k": 2},
    ),
    Single(
        "QMoE",
        [
            *ROUTED,
            u8(6, 64, 64),
            scales(6, 64, 4, size=0.001),
            None,
            u8(6, 64, 32),
            scales(6, 64, 2, size=0.001),
            *[None] * 4,
            u8(6, 64, 4),
            u8(6, 64, 2),
        ],
        SWIGLU | {"k": 2, "expert_weight_bits": 8, "block_size": 16},
    ),
]

CONV = [IMAGE, floats(6, 2, 3, 3), floats(6)]
BY_HEAD = [Given(floats(2, 1, 16, seed=k)) for k in range(3)]
FUSED = [
    *(
        Single("FusedConv", CONV, {"group": 2, "activation": name} | ({"activation_params": values} if values else {}))
        for name, values in [
            ("Relu", []),
            ("Tanh", []),
            ("LeakyRelu", [0.3]),
            ("Clip", [-1.0, 2.0]),
            ("HardSigmoid", [0.1, 0.4]),
        ]
    ),
    Single("FusedConv", [*CONV, Given(floats(2, 6, 5, 4))], {"group": 2, "activation": "Relu"}),
    Single(
        "FusedGemm",
        [ROWS, floats(9, 64), floats(9)],
        {"transB": 1, "beta": 0.5, "activation": "LeakyRelu", "activation_alpha": 0.2},
    ),
    Single(
        "FusedGemm", [ROWS, floats(64, 9)], {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 1.2}
    ),
    Single("TransposeMatMul", [ROWS, floats(9, 64)], {"transB": 1, "alpha": 0.5}),
    Single("SkipLayerNormalization", [Given(floats(2, 3, 8)), Given(floats(2, 3, 8, seed=1)), floats(8)], outputs=4),
    Single(
        "MultiHeadAttention",
        [*BY_HEAD, None, None, None, floats(2, 2, 3, 8), floats(2, 2, 3, 8, seed=1)],
        {"num_heads": 2},
        outputs=4,
    ),
    Single(
        "MultiHeadAttention",
        [
            *BY_HEAD,
            None,
            None,
            None,
            floats(2, 2, 6, 8),
            floats(2, 2, 6, 8, seed=1),
            Given(np.int32([3])),
            Given(integers(0, 2, 1, 2, 6, dtype=np.int32)),
        ],
        {"num_heads": 2},
        outputs=3,
    ),
    *(
        Single(
            "GroupQueryAttention",
            [
                Given(floats(2, fresh, 64)),
                *[Given(floats(2, 0, 32))] * 2,
                Given(floats(2, 2, 5, 16)),
                Given(floats(2, 2, 5, 16, seed=1)),
                Given(np.int32([4, 4])),
                np.int32(5),
                floats(9, 8),
                floats(9, 8, seed=1),
            ],
            {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1},
            outputs=3,
        )
        for fresh in (1, 5)
    ),
]

EXPERIMENTAL = [
    Single(name, operands, attributes, domain="", opset=8)
    for name, operands, attributes in [
        ("Affine", [IMAGE], {"alpha": 2.0, "beta": 0.5}),
        ("Crop", [IMAGE], {"border": [1, 2, 0, 1]}),
        ("Crop", [IMAGE], {"border": [1, 2, 0, 0], "scale": [3, 4]}),
        ("DynamicSlice", [IMAGE, np.array([1]), np.array([-1]), np.array([2])], {}),
        ("ImageScaler", [IMAGE], {"scale": 0.5, "bias": [1.0, 2.0, 3.0, 4.0]}),
        ("MeanVarianceNormalization", [IMAGE], {"across_channels": 1, "normalize_variance": 1}),
        ("MeanVarianceNormalization", [IMAGE], {"across_channels": 0, "normalize_variance": 0}),
        ("ParametricSoftplus", [IMAGE], {"alpha": 2.0, "beta": 0.5}),
        ("Scale", [IMAGE], {"scale": 3.0}),
        ("ScaledTanh", [IMAGE], {"alpha": 2.0, "beta": 0.5}),
        ("ThresholdedRelu", [IMAGE], {"alpha": 0.5}),
    ]
]
EXPERIMENTAL += [
    Single("CDist", [ROWS, floats(3, 64)], {"metric": "euclidean"}),
    Single("ExpandDims", [ROWS, np.int32(-1)]),
    Single("GatherND", [IMAGE, np.int32([[1, 3], [0, 2]])]),
    Single("GridSample", [IMAGE, Given(floats(2, 3, 5, 2))]),
    Single("Range", [Given(np.array(2, np.int32)), np.int32(7)]),
    Single("Trilu", [IMAGE, np.int64(1)], {"upper": 0}),
]


def stumps(prefix, modes, ids, weights, passes_nan=0):
    """A tree of one test for each mode, on features 0, 1, 0, ..., with a weight in each leaf."""
    count = len(modes)
    return {
        "nodes_treeids": [tree for tree in range(count) for _ in range(3)],
        "nodes_nodeids": [0, 1, 2] * count,
        "nodes_modes": [each for mode in modes for each in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        "nodes_featureids": [tree % 2 for tree in range(count) for _ in range(3)],
        "nodes_values": [float(tree % 3 - 1) for tree in range(count) for _ in range(3)],
        "nodes_truenodeids": [1, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 0] * count,
        "nodes_missing_value_tracks_true": [passes_nan] * 3 * count,
        f"{prefix}_treeids": [tree for tree in range(count) for _ in range(2)],
        f"{prefix}_nodeids": [1, 2] * count,
        f"{prefix}_ids": [ids[k % len(ids)] for k in range(2 * count)],
        f"{prefix}_weights": [float(each) for each in weights[: 2 * count]],
    }


EDGES = [-np.inf, -1, -1e-45, -0.0, 0, 1e-45, 1, np.nextafter(np.float32(1), 2), np.inf, np.nan]
PAIRS = np.array([(a, b) for a in EDGES for b in EDGES], np.float32)
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "LT", "LEQ", "GT", "GTE", "NEQ", "EQ"]
FEATURES = Given(floats(40, 3))
LINEAR = {"coefficients": floats(9).tolist(), "intercepts": [0.1, 0.2, 0.3]}
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]
WORDS = Given(texts("b", "", "é", "zz", "a"))
CLASSICAL = [
    Single(name, operands, attributes, 2 if name.endswith("Classifier") else 1, ML, opset)
    for name, opset, operands, attributes in [
        *(
            (
                "TreeEnsembleRegressor",
                3,
                [Given(PAIRS.astype(dtype))],
                stumps("target", MODES, [0], 2.0 ** np.arange(24), nan) | {"n_targets": 1},
            )
            for dtype in "fd"
            for nan in (0, 1)
        ),
        *(
            (
                "TreeEnsembleRegressor",
                1,
                [Given(PAIRS)],
                stumps("target", MODES[:5], ids, floats(10)) | {"aggregate_function": function} | rest,
            )
            for function in ("AVERAGE", "MIN", "MAX")
            for ids, rest in [
                ([0, 1, 2], {"n_targets": 4}),
                ([0, 0, 1, 1], {"n_targets": 2, "base_values": [1.0, 2.0]}),
            ]
        ),
        (
            "TreeEnsembleRegressor",
            1,
            [Given(floats(9, 2))],
            stumps("target", MODES, [0], np.abs(floats(24)) / 30) | {"n_targets": 1, "post_transform": "PROBIT"},
        ),
        *(
            (
                "TreeEnsembleClassifier",
                1,
                [Given(PAIRS)],
                stumps("class", MODES, ids, weights) | {"classlabels_strings": labels, "post_transform": transform},
            )
            for transform in TRANSFORMS[:3]
            for ids, labels, weights in [
                ([0], ["n", "y"], floats(24)),
                ([0], ["n", "y"], np.abs(floats(24)) / 18),
                ([0, 0, 1, 1, 2, 2], ["a", "b", "c"], floats(24)),
            ]
        ),
        *(
            ("LinearClassifier", 1, [FEATURES], LINEAR | {"classlabels_ints": [7, 3, 5], "post_transform": each})
            for each in TRANSFORMS
        ),
        *(
            (
                "LinearClassifier",
                1,
                [FEATURES],
                {
                    "coefficients": [1.0, -2.0, 0.5],
                    "intercepts": [0.1],
                    "classlabels_strings": ["n", "y"],
                    "post_transform": each,
                },
            )
            for each in TRANSFORMS[:2]
        ),
        ("LinearRegressor", 1, [Given(floats(3))], LINEAR | {"targets": 3}),
        (
            "SVMRegressor",
            1,
            [FEATURES],
            {"coefficients": [1.0, -2.0, 0.5], "rho": [0.3], "one_class": 1, "kernel_params": [0.0] * 3},
        ),
        (
            "SVMClassifier",
            1,
            [FEATURES],
            {
                "coefficients": floats(9).tolist(),
                "rho": [0.3],
                "classlabels_ints": [4, 5, 6],
                "kernel_params": [0.0] * 3,
            },
        ),
        ("ArrayFeatureExtractor", 1, [Given(texts("a", "b", "c")), Given(np.array([[2], [0]]))], {}),
        ("Binarizer", 1, [FEATURES], {"threshold": 0.5}),
        ("FeatureVectorizer", 1, [FEATURES, Given(floats(40, 5))], {"inputdimensions": [4, 2]}),
        ("Imputer", 1, [Given(PAIRS)], {"imputed_value_floats": [5.0, 6.0], "replaced_value_float": np.nan}),
        ("Imputer", 1, [Given(integers(0, 3, 5, 2))], {"imputed_value_int64s": [9], "replaced_value_int64": 1}),
        *(
            ("Normalizer", 1, [Given(np.float32([[0, 0], [-3, 4], [-1, -2]]))], {"norm": norm})
            for norm in ("MAX", "L1", "L2")
        ),
        ("Scaler", 1, [Given(integers(0, 9, 5, 2))], {"offset": [1.0, 2.0], "scale": [0.5, 3.0]}),
        ("CategoryMapper", 1, [WORDS], {"cats_strings": ["a", "b", "é"], "cats_int64s": [5, 2**40, -3]}),
        (
            "CategoryMapper",
            1,
            [Given(np.array([2**40, 0, -3]))],
            {"cats_strings": ["a", "b", "é"], "cats_int64s": [5, 2**40, -3]},
        ),
        ("LabelEncoder", 1, [WORDS], {"classes_strings": ["a", "b"], "default_int64": 9}),
        *(
            (
                "LabelEncoder",
                opset,
                [Given(PAIRS)],
                {"keys_floats": [1.0, np.nan, 0.0], "values_strings": ["one", "nan", "zero"]},
            )
            for opset in (2, 4)
        ),
        (
            "LabelEncoder",
            4,
            [WORDS],
            {"keys_strings": ["a", "", "é"], "values_floats": [1.5, 2.5, 3.5], "default_float": 7.0},
        ),
        ("OneHotEncoder", 1, [WORDS], {"cats_strings": ["a", "b", "c"]}),
        ("OneHotEncoder", 1, [Given(np.float32([[1.5, 7], [300, 2]]))], {"cats_int64s": list(range(1, 600, 3))}),
    ]
]

SINGLES = QUANTIZED + EXPERTS + FUSED + EXPERIMENTAL + CLASSICAL
