"""What both Ray examples run in each worker: a sentence encoder such as all-MiniLM-L6-v2."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
from tokenizers import Tokenizer

import vmx

LONGEST_INPUT = 256


class Encoder:
    """The paths must be valid on every node. The workers of one host share the model's mapped weights."""

    def __init__(self, model: str, tokenizer: str) -> None:
        self._model = vmx.load(model, threads=1)  # Ray gives each worker one core
        settings = Tokenizer.from_file(tokenizer)
        settings.padding = None  # to a fixed length, which would only waste work
        self._tokenizer = settings.compile()

    def embed(self, texts: Sequence[str]) -> npt.NDArray[np.float32]:
        """One unit vector for each text: the mean over its tokens."""
        rows = [self._tokens(text) for text in texts]
        mask = np.arange(max(map(len, rows))) < np.array([[len(row)] for row in rows])
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(rows)

        feeds = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}
        states = self._model.run([feeds[each.name] for each in self._model.inputs])[0]
        sums = (states * mask[:, :, None]).sum(axis=1)
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)

    def _tokens(self, text: str) -> list[int]:
        *body, end = self._tokenizer.encode(text).ids
        return [*body[: LONGEST_INPUT - 1], end]
