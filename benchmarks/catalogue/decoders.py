"""Language models that take past keys and values and return the present ones."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from benchmarks.catalogue.model import Feeds, Model
from benchmarks.catalogue.sources import exported

AXES = ("batch", "new", "past")
SHAPES = ((1, 1, 16), (1, 1, 511), (3, 5, 33), (1, 64, 0))


@dataclass(frozen=True)
class Step:
    """Makes the inputs of one call of a decoder with these sizes."""

    vocabulary: int
    layers: int
    heads: int
    """Of keys and values."""

    def __call__(self, random: np.random.Generator, batch: int, new: int, past: int) -> Feeds:
        """Row r has r tokens of padding on the left, as far as the past reaches."""
        mask = (np.arange(past + new) >= np.minimum(np.arange(batch), past)[:, None]).astype(np.int64)
        feeds = {
            "input_ids": random.integers(0, self.vocabulary, (batch, new)),
            "attention_mask": mask,
            "position_ids": mask.cumsum(axis=1)[:, past:] - 1,
        }
        for layer in range(self.layers):
            for part in ("key", "value"):
                shape = (batch, self.heads, past, 64)
                feeds[f"past_key_values.{layer}.{part}"] = random.standard_normal(shape, np.float32) / 4
        return feeds


def fill_mantissas(path: Path) -> None:
    """One factor for all matrices, so that tied weights stay equal and the model still writes sense."""
    model = onnx.load(SMOLLM2.path())
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 2:
            tensor.raw_data = (numpy_helper.to_array(tensor) * np.float32(1.0001)).tobytes()
    onnx.save(model, path)


GPT2 = Model(
    "gpt2",
    "openai-community/gpt2, with past keys and values",
    exported("decoders.gpt2"),
    AXES,
    (1, 2, 0),
    SHAPES,
    Step(vocabulary=50257, layers=12, heads=12),
    positions=1024,
)
SMOLLM2 = Model(
    "smollm2",
    "HuggingFaceTB/SmolLM2-135M-Instruct in fp32, from its bf16 checkpoint",
    exported("decoders.smollm2"),
    AXES,
    (1, 2, 0),
    SHAPES,
    Step(vocabulary=49152, layers=30, heads=3),
)
SMOLLM2_FP32 = replace(
    SMOLLM2, name="smollm2-fp32", description="smollm2, with weights that need all 32 bits", source=fill_mantissas
)
MODELS = [GPT2, SMOLLM2, SMOLLM2_FP32]
