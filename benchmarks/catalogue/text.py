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


def encoder(name: str, description: str, source: Source, make_inputs: Callable[..., Feeds], width: int = 768) -> Model:
    shapes = ((1, 8), (1, 33), (1, 128), (8, 77), (1, 384))
    return Model(
        name, description, source, ("batch", "sequence"), (1, 5), shapes, make_inputs, transformer=("bert", 12, width)
    )


MINILM = encoder(
    "minilm",
    "Xenova/all-MiniLM-L6-v2, as published",
    published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    padded_pairs,
    width=384,
)

ENCODERS = [
    MINILM,
    encoder(
        "distilbert-squad",
        "distilbert/distilbert-base-cased-distilled-squad",
        exported("encoders.distilbert_squad"),
        padded_batch,
    ),
    encoder("bert-base", "google-bert/bert-base-uncased", exported("encoders.bert_base"), padded_pairs),
]
