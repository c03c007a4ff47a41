"""Decoders that keep their cache, and what a worker's process does with one. Times are in seconds."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np

from benchmarks.catalogue.model import Array
from benchmarks.compare.worker import Session
from benchmarks.decoding.checkpoints import HEAD_SIZE, POSITIONS, Checkpoint


class Decoder(Protocol):
    def clear(self) -> None: ...

    def feed(self, tokens: Array) -> Array:
        """Appends tokens [batch, new], and gives logits that end with those of the last."""


class VmxDecoder:
    def __init__(self, checkpoint: Checkpoint, path: Path, threads: int) -> None:
        import vmx

        self._model, self._heads = vmx.load(path, threads=threads), checkpoint.cache_heads
        self._names = [each.name for each in self._model.inputs]
        self._cache: list[Array] = []

    def clear(self) -> None:
        self._cache = []

    def feed(self, tokens: Array) -> Array:
        batch, new = tokens.shape
        names = [name for name in self._names if name.startswith("past")]
        cache = self._cache or [np.zeros((batch, self._heads, 0, HEAD_SIZE), np.float32)] * len(names)
        total = cache[0].shape[2] + new
        feeds = dict(zip(names, cache, strict=True), input_ids=tokens, attention_mask=np.ones((batch, total), np.int64))
        if "position_ids" in self._names:
            feeds["position_ids"] = np.tile(np.arange(total - new, total), (batch, 1))
        logits, *self._cache = self._model.run(feeds)
        return np.asarray(logits)


class SharedCacheDecoder:
    """ONNX Runtime, with one buffer bound to both past and present."""

    def __init__(self, checkpoint: Checkpoint, path: Path, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options)
        self._binding, self._length = self._session.io_binding(), 0
        self._binding.bind_output("logits")
        shape = (1, checkpoint.cache_heads, POSITIONS, HEAD_SIZE)
        self._buffers = []
        for past, present in zip(self._session.get_inputs()[2:], self._session.get_outputs()[1:], strict=True):
            self._buffers.append(buffer := onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32)))
            self._binding.bind_ortvalue_input(past.name, buffer)
            self._binding.bind_ortvalue_output(present.name, buffer)

    def clear(self) -> None:
        self._length = 0

    def feed(self, tokens: Array) -> Array:
        self._length += tokens.shape[1]
        self._binding.bind_cpu_input("input_ids", tokens)
        self._binding.bind_cpu_input("attention_mask", np.ones((1, self._length), np.int64))
        self._session.run_with_iobinding(self._binding)
        return np.asarray(self._binding.get_outputs()[0].numpy())


_decoders: dict[int, Decoder] = {}
"""Those of this process, by their batch."""


def text(batch: int, length: int) -> Array:
    return np.random.default_rng(length).integers(100, 20000, (batch, length))


def start(
    _: Session,
    make: Callable[[Checkpoint, Path, int], Decoder],
    checkpoint: Checkpoint,
    path: Path,
    threads: int,
    batch: int = 1,
) -> None:
    _decoders[batch] = make(checkpoint, path, threads)


def prefill(_: Session, length: int, batch: int = 1) -> tuple[float, Array]:
    """Starts a new sequence. Gives the time and the last logits."""
    _decoders[batch].clear()
    tokens, begin = text(batch, length), time.perf_counter()
    logits = _decoders[batch].feed(tokens)
    return time.perf_counter() - begin, logits[0, -1].copy()


def decode(_: Session, steps: int, new: int = 1, batch: int = 1) -> float:
    """The time of the fastest step, as the floor is that of the fastest read."""
    times, tokens = [], text(batch, new)
    for _step in range(steps):
        begin = time.perf_counter()
        _decoders[batch].feed(tokens)[:, -1].argmax(axis=1)
        times.append(time.perf_counter() - begin)
    return min(times)
