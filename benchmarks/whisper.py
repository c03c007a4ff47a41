"""Whisper-tiny on 30 seconds of audio, beside CTranslate2 and ONNX Runtime: the encoder, and then greedy decoding."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from benchmarks.catalogue import MODELS
from benchmarks.catalogue.sources import CACHE, exported
from benchmarks.compare import engines
from benchmarks.compare.measure import confined_to
from benchmarks.compare.tables import Line, by_threads, markdown, milliseconds
from benchmarks.compare.worker import Session, Worker

PROMPT, END, TOKENS, ROUNDS = [50258, 50259, 50359, 50363], 50257, 64, 5
FOLDER = CACHE / "models/whisper-ctranslate2"
FEATURES = MODELS["whisper-encoder"].inputs((1,))
# VMX's options, and CTranslate2's type that is nearest.
SETTINGS: dict[str, tuple[dict[str, Any], str]] = {
    "exact": ({}, "float32"),
    "`--precision bf16`": ({"precision": "bf16"}, "float32"),
    "`--precision bf16 --weights int8`": ({"precision": "bf16", "weights": "int8"}, "int8"),
}
_transcribers: list[Callable[[], object]] = []


def transcribe(encode: engines.Run, decode: engines.Run) -> None:
    feeds = MODELS["whisper-merged"].inputs((1, 1, 0)) | {"input_ids": np.array([PROMPT])}
    (feeds["encoder_hidden_states"],) = encode(FEATURES)
    own, crossed = ([name for name in feeds if f".{side}." in name] for side in ("decoder", "encoder"))
    for step in range(TOKENS):
        logits, *present = decode(feeds)
        feeds |= zip(own if step else own + crossed, present, strict=False)
        feeds |= {"input_ids": np.array([[logits[0, -1, :END].argmax()]]), "use_cache_branch": np.array([True])}


def start(_: Session, engine: str, setting: str, threads: int) -> None:
    options, peer_type = SETTINGS[setting]
    library = engines.import_library(engine)
    if engine == "ctranslate2":
        model = library.models.Whisper(str(FOLDER), compute_type=peer_type, intra_threads=threads)
        features = library.StorageView.from_array(FEATURES["input_features"])
        limits = {"beam_size": 1, "max_length": 2 * TOKENS, "suppress_tokens": [END]}
        assert len(model.generate(features, [PROMPT], **limits)[0].sequences_ids[0]) == TOKENS
        _transcribers.append(lambda: model.generate(features, [PROMPT], **limits))
        return
    paths = [MODELS[name].path() for name in ("whisper-encoder", "whisper-merged")]
    if engine == engines.VMX:
        encode, decode = (library.load(path, threads=threads, **options).run for path in paths)
    else:
        encode, decode = (engines.load(engine, path, threads) for path in paths)
    _transcribers.append(lambda: transcribe(encode, decode))


def timed(_: Session) -> float:
    begin = time.perf_counter()
    _transcribers[0]()
    return time.perf_counter() - begin


def race(setting: str, threads: int) -> Line:
    with confined_to(threads), ExitStack() as stack:
        workers = {
            name: stack.enter_context(closing(Worker())) for name in (engines.VMX, "ctranslate2", engines.BASELINE)
        }
        for engine, worker in workers.items():
            worker.call(start, engine, setting, threads)
        turns = [[worker.call(timed) for worker in workers.values()] for _ in range(ROUNDS)]
    line = {"VMX with": setting, "CTranslate2 in": SETTINGS[setting][1]}
    line["ms"] = milliseconds(statistics.median(turn[0] for turn in turns))
    for place, peer in ((1, "CTranslate2"), (2, "ONNX Runtime in float32")):
        line[f"over {peer}"] = f"{statistics.median(turn[place] / turn[0] for turn in turns):.2f}x"
    return line


def main() -> None:
    if not FOLDER.exists():
        exported("decoders.whisper_for_ctranslate2")(FOLDER)
    print(markdown([by_threads([race(setting, threads) for threads in (1, 2)]) for setting in SETTINGS]))


if __name__ == "__main__":
    main()
