"""Measures what `vm-compile --weights` does to SmolLM2's perplexity and to MiniLM's embeddings."""

import tempfile
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import vmx
from benchmarks.catalogue.decoders import SMOLLM2
from benchmarks.catalogue.model import Array
from benchmarks.catalogue.text import MINILM
from benchmarks.compare.tables import markdown, megabytes

TEXT = Path("/usr/share/common-licenses/GFDL-1.3")
WINDOW, WINDOWS = 512, 4


def perplexity(model: vmx.Model, text: str) -> float:
    tokens = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").compile().encode(text).ids
    losses = []
    for window in np.reshape(list(tokens)[: WINDOW * WINDOWS], (WINDOWS, WINDOW)):
        logits = model.run(SMOLLM2.inputs((1, WINDOW, 0)) | {"input_ids": window[None]})[0][0, :-1]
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


def main() -> None:
    text = TEXT.read_text()
    lines, all_embeddings = [], []
    for weights in ("exact", "f16", "int8", "int4"):
        with tempfile.TemporaryDirectory() as folder:
            decoder, encoder = (
                vmx.compile(model.path(), Path(folder, model.name), target="native", weights=weights)
                for model in (SMOLLM2, MINILM)
            )
            all_embeddings.append(embeddings(vmx.load(encoder), text))
            lines.append(
                {
                    "weights": weights,
                    "SmolLM2 MB": megabytes(decoder.stat().st_size),
                    "perplexity": f"{perplexity(vmx.load(decoder), text):.2f}",
                    "MiniLM MB": megabytes(encoder.stat().st_size),
                    "lowest cosine to exact": f"{(all_embeddings[0] * all_embeddings[-1]).sum(axis=1).min():.4f}",
                }
            )
    print(markdown(lines))


if __name__ == "__main__":
    main()
