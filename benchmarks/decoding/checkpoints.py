"""Decoders of Llama's architecture as weights, from which each peer's own file is written."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from benchmarks.catalogue.model import Array
from benchmarks.catalogue.sources import CACHE, Source

SMOLLM2_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEAD_SIZE, POSITIONS, EPSILON = 64, 4096, 1e-5
TABLE = "model.embed_tokens.weight"


@dataclass(frozen=True)
class Checkpoint:
    """Its table of embeddings is also its last matrix."""

    name: str
    layers: int
    heads: int
    cache_heads: int
    inner_width: int
    vocabulary: int
    rotary_base: float
    read: Callable[["Checkpoint"], dict[str, Array]]
    """Gives the tensors in bfloat16, by their names in transformers."""

    @property
    def width(self) -> int:
        return self.heads * HEAD_SIZE

    def file(self, suffix: str, source: Source) -> Path:
        """A file in the cache, which `source` writes if it is not there."""
        path = CACHE / "models" / f"{self.name}{suffix}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            source(partial := path.with_name(f"partial-{path.name}"))
            partial.rename(path)
        return path


def download(_: Checkpoint) -> dict[str, Array]:
    import safetensors
    from huggingface_hub import hf_hub_download

    data = Path(hf_hub_download(SMOLLM2_REPOSITORY, "model.safetensors")).read_bytes()
    return {
        name: np.frombuffer(tensor["data"], ml_dtypes.bfloat16).reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(data)
    }


def draw(checkpoint: Checkpoint) -> dict[str, Array]:
    random = np.random.default_rng(0)
    width, inner, cached = checkpoint.width, checkpoint.inner_width, checkpoint.cache_heads * HEAD_SIZE
    parts: dict[str, tuple[int, ...]] = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    parts |= {
        f"self_attn.{name}_proj": (rows, width)
        for name, rows in zip("qkvo", (width, cached, cached, width), strict=True)
    }
    parts |= {"mlp.gate_proj": (inner, width), "mlp.up_proj": (inner, width), "mlp.down_proj": (width, inner)}
    shapes = {TABLE: (checkpoint.vocabulary, width), "model.norm.weight": (width,)}
    shapes |= {
        f"model.layers.{k}.{part}.weight": shape for k in range(checkpoint.layers) for part, shape in parts.items()
    }
    return {
        name: (random.standard_normal(shape, np.float32) / 50 + (len(shape) == 1)).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }


SMOLLM2 = Checkpoint("smollm2", 30, 9, 3, 1536, 49152, 1e5, download)
LLAMA = Checkpoint("llama", 4, 32, 8, 8192, 128256, 5e5, draw)
"""Four layers with the widths of Llama 3.2 1B, and random weights."""
