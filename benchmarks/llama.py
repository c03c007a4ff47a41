"""llama.cpp's own benchmark on SmolLM2's checkpoint, in the format that is nearest to an entry of the catalogue."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

import ml_dtypes
import numpy as np

from benchmarks.catalogue.sources import CACHE

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = {"smollm2-fp32": "F32", "smollm2": "BF16", "smollm2-int4": "Q4_0"}


def write_checkpoint(path: Path) -> None:
    """It serves for timing only: it has no vocabulary, and its rotary pairs are not in llama.cpp's order."""
    import gguf
    import safetensors
    from huggingface_hub import hf_hub_download

    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    checkpoint = Path(hf_hub_download(REPOSITORY, "model.safetensors")).read_bytes()
    for name, tensor in safetensors.deserialize(checkpoint):
        values = np.frombuffer(tensor["data"], ml_dtypes.bfloat16).reshape(tensor["shape"]).astype(np.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def times(folder: Path, model: str, threads: int, contexts: Sequence[int], prompts: Sequence[int]) -> dict[str, float]:
    """Seconds for a token or a prompt, by the name of the work. Empty for a model that it has no file of."""
    if model not in FORMATS:
        return {}
    whole, path = CACHE / "models/smollm2.gguf", CACHE / f"models/{model}-{FORMATS[model]}.gguf"
    if not path.exists():
        write_checkpoint(whole)
        subprocess.run(
            [folder / "llama-quantize", "--pure", whole, path, FORMATS[model]], check=True, capture_output=True
        )
        whole.unlink()

    def bench(*flags: object) -> list[dict[str, int]]:
        command = [folder / "llama-bench", "-m", path, "-t", threads, "-r", 3, "-o", "json", *flags]
        results: list[dict[str, int]] = json.loads(
            subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)
        )
        return results

    decoding = bench("-p", 0, "-n", 16, "-d", ",".join(map(str, contexts)))
    prefill = bench("-n", 0, "-p", ",".join(map(str, prompts)))
    return {f"decode at {each['n_depth']}": each["avg_ns"] / each["n_gen"] / 1e9 for each in decoding} | {
        f"prefill of {each['n_prompt']}": each["avg_ns"] / 1e9 for each in prefill
    }
