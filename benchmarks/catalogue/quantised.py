"""Quantised forms of other entries: published, or made by ONNX Runtime's quantisers as a user would make them."""

import logging
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from benchmarks.catalogue.decoders import SMOLLM2
from benchmarks.catalogue.model import Feeds, Model
from benchmarks.catalogue.sources import Source, published
from benchmarks.catalogue.text import MINILM
from benchmarks.catalogue.vision import RESNET50


def smollm2_in_blocks(path: Path) -> None:
    from onnxruntime.quantization import matmul_nbits_quantizer as library

    library.logger.setLevel(logging.WARNING)
    model = onnx.load(SMOLLM2.path())
    quantiser = library.MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    quantiser.process()
    onnx.save(quantiser.model.model, path)


def step_after_a_prompt(random: np.random.Generator, batch: int, new: int, past: int) -> Feeds:
    """With the cache that the fp32 model gives. On a random one, the smallest rounding changes the whole result."""
    import onnxruntime

    feeds = SMOLLM2.make_inputs(random, batch, new, past)
    if past == 0:
        return feeds
    session = onnxruntime.InferenceSession(SMOLLM2.path())
    _, *cache = session.run(None, SMOLLM2.make_inputs(random, batch, past, 0))
    return feeds | dict(zip([name for name in feeds if name.startswith("past_")], cache, strict=True))


def resnet50_calibrated(path: Path) -> None:
    """Calibrated on the kind of input that the benchmark gives it, at a shape that the benchmark does not use."""
    from onnxruntime import quantization

    samples = iter([RESNET50.inputs((4, 192, 192))])
    quantization.quantize_static(
        RESNET50.path(),
        path,
        SimpleNamespace(get_next=lambda: next(samples, None)),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def quantised(model: Model, kind: str, description: str, source: Source) -> Model:
    name = f"{model.name}-{kind}"
    return replace(model, name=name, description=f"{model.name} {description}", source=source, unquantised=model)


MODELS = [
    replace(
        quantised(SMOLLM2, "int4", "with MatMulNBits: blocks of 32, accuracy level 4", smollm2_in_blocks),
        make_inputs=step_after_a_prompt,
    ),
    quantised(
        MINILM,
        "int8",
        "with dynamic quantisation, as published",
        published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    ),
    quantised(RESNET50, "int8", "in QDQ form: uint8 activations, int8 weights by channel", resnet50_calibrated),
]
