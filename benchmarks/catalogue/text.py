"""Models of text."""

from collections.abc import Callable

import numpy as np

from benchmarks.catalogue.model import Feeds, Model
from benchmarks.catalogue.sources import Source, exported, published


def padded_batch(random: np.random.Generator, batch: int, sequence: int) -> Feeds:
    """The first row is full; the others are padded from a random length of at least a half."""
    lengths = random.integers((sequence + 1) // 2, sequence + 1, (batch, 1))
    lengths[0] = sequence
    mask = (np.arange(sequence) < lengths).astype(np.int64)
    return {"input_ids": random.integers(1000, 28000, (batch, sequence)) * mask, "attention_mask": mask}


def padded_pairs(random: np.random.Generator, batch: int, sequence: int) -> Feeds:
    feeds = padded_batch(random, batch, sequence)
    return feeds | {"token_type_ids": (np.arange(sequence) > sequence // 3) * feeds["attention_mask"]}


def gpt2_step(random: np.random.Generator, batch: int, new: int, past: int) -> Feeds:
    """Row r has r tokens of padding on the left, as far as the past reaches."""
    mask = (np.arange(past + new) >= np.minimum(np.arange(batch), past)[:, None]).astype(np.int64)
    feeds = {
        "input_ids": random.integers(0, 50257, (batch, new)),
        "attention_mask": mask,
        "position_ids": mask.cumsum(axis=1)[:, past:] - 1,
    }
    for layer in range(12):
        for part in ("key", "value"):
            feeds[f"past_key_values.{layer}.{part}"] = random.standard_normal((batch, 12, past, 64), np.float32)
    return feeds


def encoder(name: str, description: str, source: Source, make_inputs: Callable[..., Feeds]) -> Model:
    shapes = ((1, 8), (1, 33), (1, 128), (8, 77), (1, 384))
    return Model(name, description, source, ("batch", "sequence"), (1, 5), shapes, make_inputs)


ENCODERS = [
    encoder(
        "minilm",
        "Xenova/all-MiniLM-L6-v2, as published",
        published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        padded_pairs,
    ),
    encoder(
        "distilbert-squad",
        "distilbert/distilbert-base-cased-distilled-squad",
        exported("encoders.distilbert_squad"),
        padded_batch,
    ),
    encoder("bert-base", "google-bert/bert-base-uncased", exported("encoders.bert_base"), padded_pairs),
]

GPT2 = Model(
    "gpt2",
    "openai-community/gpt2, with past keys and values",
    exported("decoders.gpt2"),
    axes=("batch", "new", "past"),
    first_shape=(1, 2, 0),
    shapes=((1, 1, 16), (1, 1, 511), (3, 5, 33), (1, 64, 0)),
    make_inputs=gpt2_step,
)
