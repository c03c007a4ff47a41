"""llama.cpp, through the C API in the package llama-cpp-python, which pip builds for this CPU."""

import ctypes
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.catalogue.model import Array
from benchmarks.decoding.checkpoints import EPSILON, HEAD_SIZE, POSITIONS, Checkpoint


def library() -> Any:
    import llama_cpp
    import llama_cpp._logger

    llama_cpp._logger.set_verbose(False)
    llama_cpp.llama_backend_init()
    return llama_cpp


def write_whole(checkpoint: Checkpoint, path: Path) -> None:
    """In float32 and with no vocabulary, so it takes tokens by number."""
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(checkpoint.vocabulary)
    writer.add_context_length(POSITIONS)
    writer.add_embedding_length(checkpoint.width)
    writer.add_feed_forward_length(checkpoint.inner_width)
    writer.add_block_count(checkpoint.layers)
    writer.add_head_count(checkpoint.heads)
    writer.add_head_count_kv(checkpoint.cache_heads)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_rope_freq_base(checkpoint.rotary_base)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, checkpoint.layers)
    for name, tensor in checkpoint.read(checkpoint).items():
        # llama.cpp rotates neighbouring features, and transformers the two halves of a head.
        is_rotated = "q_proj" in name or "k_proj" in name
        values = tensor.reshape(-1, 2, HEAD_SIZE // 2, checkpoint.width).swapaxes(1, 2) if is_rotated else tensor
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]), values.reshape(tensor.shape).astype(np.float32)
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def file_of(checkpoint: Checkpoint, kind: str) -> Path:
    """`kind` is F32, BF16, Q4_0 or Q4_K_M."""

    def quantise(path: Path) -> None:
        llama = library()
        settings = llama.llama_model_quantize_default_params()
        settings.ftype = getattr(llama, f"LLAMA_FTYPE_{'ALL' if kind == 'F32' else 'MOSTLY'}_{kind}")
        settings.pure = kind != "Q4_K_M"
        with tempfile.TemporaryDirectory() as folder:
            write_whole(checkpoint, whole := Path(folder, "whole.gguf"))
            if llama.llama_model_quantize(bytes(whole), bytes(path), ctypes.byref(settings)):
                raise RuntimeError(f"llama.cpp cannot write {path}")

    return checkpoint.file(f".{kind}.gguf", quantise)


class LlamaDecoder:
    def __init__(self, checkpoint: Checkpoint, path: Path, threads: int) -> None:
        self._llama = llama = library()
        self._vocabulary = checkpoint.vocabulary
        model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
        settings = llama.llama_context_default_params()
        settings.n_ctx = settings.n_batch = POSITIONS
        settings.n_threads = settings.n_threads_batch = threads
        self._context = llama.llama_init_from_model(model, settings)

    def clear(self) -> None:
        self._llama.llama_memory_clear(self._llama.llama_get_memory(self._context), False)

    def feed(self, tokens: Array, scored: int = 1) -> Array:
        """Gives the logits of the last `scored` tokens."""
        ids = np.ascontiguousarray(tokens[0], np.int32)
        wanted = (np.arange(len(ids)) >= len(ids) - scored).astype(np.int8)
        batch = self._llama.llama_batch_get_one(ids.ctypes.data_as(ctypes.POINTER(ctypes.c_int32)), len(ids))
        batch.logits = wanted.ctypes.data_as(ctypes.POINTER(ctypes.c_int8))
        if self._llama.llama_decode(self._context, batch):
            raise RuntimeError("llama.cpp cannot decode")
        return np.ctypeslib.as_array(self._llama.llama_get_logits(self._context), (1, scored, self._vocabulary))
