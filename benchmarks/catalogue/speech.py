"""Models of speech."""

import itertools

import numpy as np

from benchmarks.catalogue.model import Feeds, Model
from benchmarks.catalogue.sources import exported, packaged


def voiced_chunk(random: np.random.Generator, batch: int, kilohertz: int) -> Feeds:
    """32 ms of a vowel-like tone after 4 ms of context, and a state as from the middle of a stream."""
    seconds = np.arange(36 * kilohertz) / (1000 * kilohertz)
    pitch = random.uniform(100, 220, (batch, 1))
    tone = sum(np.sin(2 * np.pi * pitch * harmonic * seconds) / harmonic for harmonic in range(1, 16))
    return {
        "input": (0.2 * tone + random.normal(0, 0.01, (batch, seconds.size))).astype(np.float32),
        "state": random.normal(0, 0.2, (2, batch, 128)).astype(np.float32),
        "sr": np.array(1000 * kilohertz),
    }


def spectrogram(random: np.random.Generator, batch: int) -> Feeds:
    return {"input_features": random.uniform(-1, 1, (batch, 80, 3000)).astype(np.float32)}


def transcript(random: np.random.Generator, batch: int, tokens: int) -> Feeds:
    return {
        "input_ids": random.integers(0, 50257, (batch, tokens)),
        "encoder_hidden_states": random.standard_normal((batch, 1500, 384), np.float32),
    }


def transcript_step(random: np.random.Generator, batch: int, new: int, past: int) -> Feeds:
    """Without a past it takes the branch that works out the keys and values of the audio."""
    feeds = transcript(random, batch, new) | {"use_cache_branch": np.array([past > 0])}
    lengths = {"decoder": past, "encoder": 1500 if past else 0}
    for layer, side, part in itertools.product(range(4), lengths, ("key", "value")):
        feeds[f"past_key_values.{layer}.{side}.{part}"] = random.standard_normal((batch, 6, lengths[side], 64), "f")
    return feeds


MODELS = [
    Model(
        "silero-vad",
        "voice detector of silero-vad==6.3, one chunk with its state",
        packaged("silero-vad==6.3", "silero_vad/data/silero_vad.onnx"),
        axes=("batch", "kHz"),
        first_shape=(2, 16),
        shapes=((1, 16), (1, 8), (5, 16), (3, 8)),
        make_inputs=voiced_chunk,
    ),
    Model(
        "whisper-encoder",
        "encoder of openai/whisper-tiny",
        exported("decoders.whisper_encoder"),
        axes=("batch",),
        first_shape=(3,),
        shapes=((1,), (2,)),
        make_inputs=spectrogram,
        transformer=("bart", 6, 384),
    ),
    Model(
        "whisper-decoder",
        "decoder of openai/whisper-tiny, without past keys and values",
        exported("decoders.whisper_decoder"),
        axes=("batch", "tokens"),
        first_shape=(1, 2),
        shapes=((1, 1), (1, 19), (3, 40)),
        make_inputs=transcript,
    ),
    Model(
        "whisper-merged",
        "decoder of openai/whisper-tiny, with past keys and values under an If",
        exported("decoders.whisper_merged_decoder"),
        axes=("batch", "new", "past"),
        first_shape=(1, 2, 0),
        shapes=((1, 4, 0), (1, 1, 19), (3, 1, 200)),
        make_inputs=transcript_step,
    ),
]
