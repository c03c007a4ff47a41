"""A checkpoint in the form that ONNX Runtime runs fastest: its fused norms and GroupQueryAttention, whose cache may be
one buffer for past and present. Like llama.cpp, it gives the logits of the last token alone."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.catalogue.model import Array
from benchmarks.decoding.checkpoints import EPSILON, HEAD_SIZE, POSITIONS, TABLE, Checkpoint

RUNTIME = "com.microsoft"


class Builder:
    def __init__(self, checkpoint: Checkpoint, weight_type: Any) -> None:
        self.checkpoint, self.tensors, self.weight_type = checkpoint, checkpoint.read(checkpoint), weight_type
        self.graph = helper.make_graph([], checkpoint.name, [], [])

    def add(self, operator: str, *inputs: str, outputs: list[str] | None = None, **attributes: Any) -> str:
        name = f"{operator}_{len(self.graph.node)}"
        outputs = [name, *(outputs or [])]
        self.graph.node.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        return name

    def constant(self, array: Array) -> str:
        self.graph.initializer.append(numpy_helper.from_array(array, f"constant_{len(self.graph.initializer)}"))
        return str(self.graph.initializer[-1].name)

    def weights(self, array: Array) -> str:
        stored = self.constant(array.astype(self.weight_type))
        return stored if self.weight_type == np.float32 else self.add("Cast", stored, to=TensorProto.FLOAT)

    def project(self, x: str, *names: str) -> str:
        return self.add("MatMul", x, self.weights(np.concatenate([self.tensors[f"{name}.weight"] for name in names]).T))

    def add_and_norm(self, stream: str, change: str, name: str) -> tuple[str, str]:
        scale, total = self.weights(self.tensors[f"{name}.weight"]), f"{name}.sum"
        operator = "SkipSimplifiedLayerNormalization"
        return total, self.add(
            operator, stream, change, scale, outputs=["", "", total], domain=RUNTIME, epsilon=EPSILON
        )

    def attend(self, x: str, layer: int, shared: list[str]) -> str:
        checkpoint, prefix = self.checkpoint, f"model.layers.{layer}.self_attn"
        past, present = (
            [f"{side}.{layer}.{part}" for part in ("key", "value")] for side in ("past_key_values", "present")
        )
        for values, names, length in ((self.graph.input, past, "past"), (self.graph.output, present, "cached")):
            shape: list[str | int] = ["batch", checkpoint.cache_heads, length, HEAD_SIZE]
            values.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names)
        packed = self.project(x, *(f"{prefix}.{part}_proj" for part in "qkv"))
        heads: dict[str, Any] = {"num_heads": checkpoint.heads, "kv_num_heads": checkpoint.cache_heads, "do_rotary": 1}
        mixed = self.add(
            "GroupQueryAttention", packed, "", "", *past, *shared, outputs=present, domain=RUNTIME, **heads
        )
        return self.project(mixed, f"{prefix}.o_proj")

    def lengths_and_angles(self) -> list[str]:
        one = self.constant(np.array([1]))
        last = self.add("Sub", self.add("ReduceSum", "attention_mask", one, keepdims=0), one)
        total = self.add("Gather", self.add("Shape", "attention_mask"), self.constant(np.array(1)))
        angles = np.outer(
            np.arange(POSITIONS), self.checkpoint.rotary_base ** -(np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
        )
        lengths = [self.add("Cast", each, to=TensorProto.INT32) for each in (last, total)]
        return lengths + [self.constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def build(self) -> onnx.ModelProto:
        for name, length in (("input_ids", "sequence"), ("attention_mask", "total")):
            self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length]))
        self.graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1, None]))
        shared = self.lengths_and_angles()
        stream = self.add("Gather", self.weights(self.tensors[TABLE]), "input_ids")
        norms = [f"model.layers.{layer}.input_layernorm" for layer in range(self.checkpoint.layers)] + ["model.norm"]
        x = self.add(
            "SimplifiedLayerNormalization", stream, self.weights(self.tensors[f"{norms[0]}.weight"]), epsilon=EPSILON
        )
        for layer in range(self.checkpoint.layers):
            prefix = f"model.layers.{layer}"
            stream, x = self.add_and_norm(stream, self.attend(x, layer, shared), f"{prefix}.post_attention_layernorm")
            gate, up = (self.project(x, f"{prefix}.mlp.{part}_proj") for part in ("gate", "up"))
            gated = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
            stream, x = self.add_and_norm(stream, self.project(gated, f"{prefix}.mlp.down_proj"), norms[layer + 1])
        self.project(self.add("Gather", x, self.constant(np.array([-1])), axis=1), TABLE.removesuffix(".weight"))
        self.graph.node[-1].output[0] = "logits"
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(RUNTIME, 1)]
        return helper.make_model(self.graph, opset_imports=opsets, ir_version=10)


def exact(checkpoint: Checkpoint) -> Path:
    """Its weights are bfloat16 under a Cast, which ONNX Runtime folds."""
    import ml_dtypes

    return checkpoint.file(".gqa.onnx", lambda path: onnx.save(Builder(checkpoint, ml_dtypes.bfloat16).build(), path))


def in_blocks(checkpoint: Checkpoint) -> Path:
    from onnxruntime.quantization import matmul_nbits_quantizer as library

    def quantise(path: Path) -> None:
        library.logger.setLevel(logging.WARNING)
        model = Builder(checkpoint, np.float32).build()
        quantiser = library.MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
        quantiser.process()
        onnx.save(quantiser.model.model, path)

    return checkpoint.file(".gqa-int4.onnx", quantise)
