"""Transcribes up to 30 seconds of English speech with Whisper-tiny, as two functions. From the project's root:

get() { .venv/bin/python -m benchmarks.catalogue "$1"; }
build/bin/vm-compile encoder="$(get whisper-encoder)" decoder="$(get whisper-merged)" -o whisper.vmx
.venv/bin/python examples/transcribe.py whisper.vmx speech.wav
"""

import argparse
import wave
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
from tokenizers import Tokenizer

import vmx

RATE, SECONDS, WINDOW, HOP, BANDS = 16000, 30, 400, 160, 80
PROMPT = [50258, 50259, 50359, 50363]  # a transcript, in English, not translated, without times
END, MOST_TOKENS = 50257, 448
CACHES = [f"past_key_values.{layer}.{{}}.{part}" for layer in range(4) for part in ("key", "value")]

Array = npt.NDArray[Any]
Run = Callable[[dict[str, Array]], list[Array]]


def read_samples(path: str) -> Array:
    with wave.open(path) as file:
        seconds = file.getnframes() / file.getframerate()
        if file.getsampwidth() != 2 or not 0 < seconds <= SECONDS:
            raise SystemExit(f"The file must hold samples of 16 bits, and up to {SECONDS} seconds of them.")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels()).mean(1)
    count = round(seconds * RATE)
    return np.asarray(np.fft.irfft(np.fft.rfft(samples), count) * count / len(samples) / 2**15)


def spectrogram(samples: Array) -> Array:
    """Whisper's features: the logarithm of the power in bands of Slaney's mel scale, which is linear up to 1 kHz."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    tones = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = [np.interp(tones, edges[k : k + 3], [0, 2 / (edges[k + 2] - edges[k]), 0]) for k in range(BANDS)]
    padded = np.pad(np.pad(samples, (0, SECONDS * RATE - len(samples))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:-1:HOP] * np.hanning(WINDOW + 1)[:-1]
    levels = np.log10(np.maximum(np.array(triangles) @ (np.abs(np.fft.rfft(frames)) ** 2).T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)


def greedy_tokens(encode: Run, decode: Run, features: Array) -> list[int]:
    (audio,) = encode({"input_features": features[None]})
    own, crossed = ([name.format(side) for name in CACHES] for side in ("decoder", "encoder"))
    feeds = dict.fromkeys(own + crossed, np.zeros((1, 6, 0, 64), np.float32)) | {"encoder_hidden_states": audio}
    tokens: list[int] = []
    while len(PROMPT) + len(tokens) < MOST_TOKENS:
        feeds |= {"input_ids": np.array([tokens[-1:] or PROMPT]), "use_cache_branch": np.array([bool(tokens)])}
        logits, *present = decode(feeds)
        feeds |= zip(own if tokens else own + crossed, present, strict=False)  # the audio's are made once
        if (token := int(logits[0, -1, : END + 1].argmax())) == END:
            break
        tokens.append(token)
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="the compiled file")
    parser.add_argument("speech", help="a WAV file")
    arguments = parser.parse_args()
    encoder, decoder = (vmx.load(arguments.model, function=name) for name in ("encoder", "decoder"))
    tokens = greedy_tokens(encoder.run, decoder.run, spectrogram(read_samples(arguments.speech)))
    print(Tokenizer.from_pretrained("openai/whisper-tiny").compile().decode(tokens).strip())


if __name__ == "__main__":
    main()
