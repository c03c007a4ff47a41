"""GPT-2 and SmolLM2 with past keys and values, and the two halves of Whisper."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers

from benchmarks.export.merge import merged
from benchmarks.export.onnx_export import Adapter, Input, export

TOKENS = {0: "batch", 1: "sequence"}
WHISPER_INPUTS = {
    "input_ids": Input(torch.full((2, 5), 5), TOKENS),
    "encoder_hidden_states": Input(torch.zeros(2, 30, 384), {0: "batch", 1: "frames"}),
}


def cache_of(tensors: Sequence[torch.Tensor]) -> transformers.DynamicCache:
    """`tensors` are each layer's keys and values."""
    cache = transformers.DynamicCache(zip(tensors[::2], tensors[1::2], strict=True))
    # Filling a cache concatenates to an empty tensor, a copy that would otherwise stay in the graph.
    for layer, keys, values in zip(cache.layers, tensors[::2], tensors[1::2], strict=True):
        layer.keys, layer.values = keys, values
    return cache


def tensors_of(cache: transformers.DynamicCache) -> list[torch.Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def with_past(repository: str, path: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        repository, attn_implementation="eager", dtype=torch.float32
    )
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    batch, new, past = 2, 3, 5
    mask = torch.ones(batch, past + new, dtype=torch.int64)
    mask[1, 0] = 0  # with a mask of all ones, transformers would leave masking out of the trace
    inputs = {
        "input_ids": Input(torch.full((batch, new), 5), TOKENS),
        "attention_mask": Input(mask, {0: "batch", 1: "total"}),
        "position_ids": Input(torch.arange(past, past + new).repeat(batch, 1), TOKENS),
    }
    outputs = {"logits": TOKENS}
    for layer in range(config.num_hidden_layers):
        for part in ("key", "value"):
            example = torch.zeros(batch, heads, past, config.hidden_size // config.num_attention_heads)
            inputs[f"past_key_values.{layer}.{part}"] = Input(example, {0: "batch", 2: "past"})
            outputs[f"present.{layer}.{part}"] = {0: "batch", 2: "total"}

    def step(model: torch.nn.Module, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ids, mask, positions, *past = tensors
        cache = cache_of(past)
        logits = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *tensors_of(cache)

    onnx.save(export(Adapter(model, step), inputs, outputs), path)


def gpt2(path: Path) -> None:
    with_past("openai-community/gpt2", path)


def smollm2(path: Path) -> None:
    with_past("HuggingFaceTB/SmolLM2-135M-Instruct", path)


def whisper() -> torch.nn.Module:
    return transformers.WhisperForConditionalGeneration.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager"
    )


def whisper_for_ctranslate2(folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter("openai/whisper-tiny").convert(str(folder))


def whisper_encoder(path: Path) -> None:
    module = Adapter(whisper().model.encoder, lambda encoder, features: encoder(features).last_hidden_state)
    inputs = {"input_features": Input(torch.zeros(2, 80, 3000), {0: "batch"})}
    onnx.save(export(module, inputs, {"last_hidden_state": {0: "batch"}}), path)


def whisper_decoder(path: Path) -> None:
    def decode(model: torch.nn.Module, ids: torch.Tensor, audio: torch.Tensor) -> torch.Tensor:
        # Without a mask, transformers looks for packed sequences with an operator that does not export.
        state = model.model.decoder(ids, torch.ones_like(ids), encoder_hidden_states=audio, use_cache=False)
        return model.proj_out(state.last_hidden_state)

    onnx.save(export(Adapter(whisper(), decode), WHISPER_INPUTS, {"logits": TOKENS}), path)


def whisper_merged_decoder(path: Path) -> None:
    model = whisper()
    heads = model.config.decoder_attention_heads
    own, crossed = (
        [f"{layer}.{side}.{part}" for layer in range(model.config.decoder_layers) for part in ("key", "value")]
        for side in ("decoder", "encoder")
    )

    def decode(model: torch.nn.Module, ids: torch.Tensor, audio: torch.Tensor, *past: torch.Tensor) -> Any:
        halves = (past[: len(own)], past[len(own) :])
        caches = [cache_of(half) if half else transformers.DynamicCache() for half in halves]
        mask = torch.ones(ids.size(0), ids.size(1) + (past[0].size(2) if past else 0), dtype=torch.int64)
        cache = transformers.EncoderDecoderCache(*caches)
        state = model.model.decoder(ids, mask, encoder_hidden_states=audio, past_key_values=cache, use_cache=True)
        return model.proj_out(state.last_hidden_state), *tensors_of(caches[0]), *([] if past else tensors_of(caches[1]))

    def step(past: dict[str, Input], present: list[str]) -> onnx.ModelProto:
        outputs = {"logits": TOKENS} | {f"present.{name}": {0: "batch", 2: "total"} for name in present}
        return export(Adapter(model, decode), WHISPER_INPUTS | past, outputs)

    past = {
        f"past_key_values.{name}": Input(torch.zeros(2, heads, length, 64), {0: "batch", 2: axis})
        for names, length, axis in ((own, 7, "past"), (crossed, 30, "past_frames"))
        for name in names
    }
    onnx.save(merged(step({}, own + crossed), step(past, own)), path)
