"""GPT-2 with past keys and values, and the two halves of Whisper."""

from pathlib import Path

import onnx
import torch
import transformers

from benchmarks.export.onnx_export import Adapter, Input, export

TOKENS = {0: "batch", 1: "sequence"}


def gpt2(path: Path) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2", attn_implementation="eager")
    config = model.config
    batch, new, past = 2, 3, 5
    mask = torch.ones(batch, past + new, dtype=torch.int64)
    mask[1, 0] = 0  # with a mask of all ones, transformers would leave masking out of the trace
    inputs = {
        "input_ids": Input(torch.full((batch, new), 5), TOKENS),
        "attention_mask": Input(mask, {0: "batch", 1: "total"}),
        "position_ids": Input(torch.arange(past, past + new).repeat(batch, 1), TOKENS),
    }
    outputs = {"logits": TOKENS}
    for layer in range(config.n_layer):
        for part in ("key", "value"):
            example = torch.zeros(batch, config.n_head, past, config.n_embd // config.n_head)
            inputs[f"past_key_values.{layer}.{part}"] = Input(example, {0: "batch", 2: "past"})
            outputs[f"present.{layer}.{part}"] = {0: "batch", 2: "total"}

    def step(model: torch.nn.Module, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ids, mask, positions, *past = tensors
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        # Filling a cache concatenates to an empty tensor, a copy that would otherwise stay in the graph.
        for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
            layer.keys, layer.values = keys, values
        logits = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    onnx.save(export(Adapter(model, step), inputs, outputs), path)


def whisper() -> torch.nn.Module:
    return transformers.WhisperForConditionalGeneration.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager"
    )


def whisper_encoder(path: Path) -> None:
    module = Adapter(whisper().model.encoder, lambda encoder, features: encoder(features).last_hidden_state)
    inputs = {"input_features": Input(torch.zeros(2, 80, 3000), {0: "batch"})}
    onnx.save(export(module, inputs, {"last_hidden_state": {0: "batch"}}), path)


def whisper_decoder(path: Path) -> None:
    def decode(model: torch.nn.Module, ids: torch.Tensor, audio: torch.Tensor) -> torch.Tensor:
        # Without a mask, transformers looks for packed sequences with an operator that does not export.
        state = model.model.decoder(ids, torch.ones_like(ids), encoder_hidden_states=audio, use_cache=False)
        return model.proj_out(state.last_hidden_state)

    inputs = {
        "input_ids": Input(torch.full((2, 5), 5), TOKENS),
        "encoder_hidden_states": Input(torch.zeros(2, 30, 384), {0: "batch", 1: "frames"}),
    }
    onnx.save(export(Adapter(whisper(), decode), inputs, {"logits": TOKENS}), path)
