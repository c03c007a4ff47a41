"""Measures what rounding does to SmolLM2's perplexity, beside llama.cpp's, and to MiniLM's embeddings."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import vmx
from benchmarks.catalogue.decoders import SMOLLM2
from benchmarks.catalogue.model import Array
from benchmarks.catalogue.text import MINILM
from benchmarks.compare.tables import Line, markdown
from benchmarks.decoding import checkpoints, llama

TEXT = Path("/usr/share/common-licenses/GFDL-1.3")
WINDOW, WINDOWS = 512, 4
SETTINGS: dict[str, dict[str, Any]] = {"exact": {}, "`--precision bf16`": {"precision": "bf16"}}
SETTINGS["the same, without AVX512-BF16"] = {"precision": "bf16", "target": "x86-64-v3"}
SETTINGS |= {f"`--weights {weights}`": {"weights": weights} for weights in ("f16", "int8", "int4")}


def perplexity(logits_of: Callable[[Array], Array], text: str) -> float:
    tokens = Tokenizer.from_pretrained(checkpoints.SMOLLM2_REPOSITORY).compile().encode(text).ids
    losses = []
    for window in np.reshape(list(tokens)[: WINDOW * WINDOWS], (WINDOWS, WINDOW)):
        logits = logits_of(window[None])[0, :-1]
        logits = logits - logits.max(axis=1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(WINDOW - 1), window[1:]])
    return float(np.exp(np.mean(losses)))


def embeddings(model: vmx.Model, text: str) -> Array:
    """Of each paragraph, as the mean of its states at length 1."""
    tokenizer = Tokenizer.from_pretrained("Xenova/all-MiniLM-L6-v2").compile()
    rows = []
    for paragraph in filter(str.strip, text.split("\n\n")):
        ids = np.array([[token for token in tokenizer.encode(paragraph).ids if token][:WINDOW]])  # 0 is padding
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        rows.append(model.run(feeds)[0][0].mean(axis=0))
    return np.asarray(np.stack(rows) / np.linalg.norm(rows, axis=1, keepdims=True))


def decoder_line(path: Path, logits_of: Callable[[Array], Array], text: str) -> Line:
    return {"SmolLM2 MB": f"{path.stat().st_size / 1e6:.1f}", "perplexity": f"{perplexity(logits_of, text):.2f}"}


def own_line(options: dict[str, Any], text: str) -> tuple[Line, Array]:
    options = {"target": "native", **options}
    with tempfile.TemporaryDirectory() as folder:
        decoder, encoder = (
            vmx.compile(model.path(), Path(folder, model.name), **options) for model in (SMOLLM2, MINILM)
        )
        model, feeds = vmx.load(decoder), SMOLLM2.inputs((1, WINDOW, 0))
        line = decoder_line(decoder, lambda ids: model.run(feeds | {"input_ids": ids})[0], text)
        return line | {"MiniLM MB": f"{encoder.stat().st_size / 1e6:.1f}"}, embeddings(vmx.load(encoder), text)


def peer_line(text: str) -> Line:
    path = llama.file_of(checkpoints.SMOLLM2, "Q4_K_M")
    decoder = llama.LlamaDecoder(checkpoints.SMOLLM2, path, 2)

    def logits_of(ids: Array) -> Array:
        decoder.clear()
        return decoder.feed(ids, WINDOW)

    return {"with": "llama.cpp's Q4_K_M"} | decoder_line(path, logits_of, text)


def main() -> None:
    text = TEXT.read_text()
    results = {name: own_line(options, text) for name, options in SETTINGS.items()}
    exact = results["exact"][1]
    lines = [
        {"with": name} | line | {"lowest cosine": f"{(exact * rounded).sum(axis=1).min():.5f}"}
        for name, (line, rounded) in results.items()
    ]
    print(markdown([*lines, peer_line(text)]))


if __name__ == "__main__":
    main()
