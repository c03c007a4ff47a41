"""Text encoders with batch and sequence symbolic."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
import transformers

from benchmarks.export.onnx_export import Adapter, Exporter, Input, export

TOKENS = {0: "batch", 1: "sequence"}
OUTPUT_AXES = {
    "last_hidden_state": TOKENS,
    "pooler_output": {0: "batch"},
    "start_logits": TOKENS,
    "end_logits": TOKENS,
}


def export_encoder(
    model: transformers.PreTrainedModel, outputs: Sequence[str], exporter: Exporter = "torchscript", opset: int = 17
) -> onnx.ModelProto:
    ids = torch.full((3, 7), 5)
    mask = torch.ones_like(ids)
    mask[1, 4:] = 0  # with a mask of all ones, transformers would leave masking out of the trace
    examples = {"input_ids": ids, "attention_mask": mask}
    if model.config.model_type == "bert":
        examples["token_type_ids"] = torch.zeros_like(ids)

    def call(model: torch.nn.Module, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = model(**dict(zip(examples, inputs, strict=True)))
        return tuple(result[name] for name in outputs)

    inputs = {name: Input(example, TOKENS) for name, example in examples.items()}
    return export(Adapter(model, call), inputs, {name: OUTPUT_AXES[name] for name in outputs}, exporter, opset)


def bert_base(path: Path) -> None:
    model = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased", attn_implementation="eager")
    onnx.save(export_encoder(model, ["last_hidden_state", "pooler_output"]), path)


def distilbert_squad(path: Path) -> None:
    model = transformers.DistilBertForQuestionAnswering.from_pretrained(
        "distilbert/distilbert-base-cased-distilled-squad", attn_implementation="eager"
    )
    onnx.save(export_encoder(model, ["start_logits", "end_logits"]), path)
