"""Tiny encoders with random weights, in every spelling that PyTorch's exporters give to attention."""

from pathlib import Path

import onnx
import torch
import transformers

from benchmarks.export.encoders import export_encoder
from benchmarks.export.onnx_export import Exporter

VOCABULARY, POSITIONS, HIDDEN, HEADS, FEED_FORWARD = 64, 80, 32, 2, 48

# TorchScript has SDPA from opset 14 and stops at 20; dynamo starts at 18. Layer norm is one operator from opset 17,
# GELU from 20 and attention from 23.
VARIANTS: list[tuple[str, int, Exporter, str, list[int]]] = [
    # family, layers, exporter, attention, opsets
    ("bert", 2, "torchscript", "eager", [11, 17, 20]),
    ("bert", 2, "torchscript", "sdpa", [14, 17, 20]),
    ("bert", 2, "dynamo", "eager", [18, 20, 23]),
    ("bert", 2, "dynamo", "sdpa", [18, 20, 23]),
    ("distilbert", 1, "torchscript", "eager", [14]),
    ("distilbert", 1, "torchscript", "sdpa", [17]),
    ("distilbert", 1, "dynamo", "sdpa", [18]),
    ("roberta", 1, "torchscript", "eager", [14]),
    ("roberta", 1, "dynamo", "sdpa", [23]),
]


def make_model(family: str, layers: int, attention: str) -> tuple[transformers.PreTrainedModel, list[str]]:
    sizes = {
        "vocab_size": VOCABULARY,
        "max_position_embeddings": POSITIONS,
        "hidden_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_hidden_layers": layers,
        "attn_implementation": attention,
    }
    if family == "distilbert":
        config = transformers.DistilBertConfig(hidden_dim=FEED_FORWARD, **sizes)
        return transformers.DistilBertForQuestionAnswering(config), ["start_logits", "end_logits"]
    config = transformers.AutoConfig.for_model(family, intermediate_size=FEED_FORWARD, **sizes)
    return transformers.AutoModel.from_config(config), ["last_hidden_state", "pooler_output"]


def randomise(model: torch.nn.Module) -> None:
    """The usual initial values (zero biases, unit gains, tiny weights) would hide a dropped bias or a wrong softmax."""
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        is_gain = parameter.dim() == 1 and name.endswith("weight")
        torch.nn.init.normal_(parameter, mean=1.0 if is_gain else 0.0, std=0.2)


def export_all(folder: Path) -> None:
    for family, layers, exporter, attention, opsets in VARIANTS:
        for opset in opsets:
            model, outputs = make_model(family, layers, attention)
            randomise(model)
            exported = export_encoder(model, outputs, exporter, opset)
            onnx.helper.set_model_props(exported, {"layers": str(layers)})
            onnx.save(exported, folder / f"{family}-{exporter}-{attention}-opset{opset}.onnx")
