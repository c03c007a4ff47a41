"""The demo's model: a small BERT, trained here in seconds to sort up to 16 digits."""

from pathlib import Path

import onnx
import torch
import transformers

from benchmarks.export.onnx_export import Adapter, Input, export

DIGITS, LONGEST, STEPS, BATCH = 10, 16, 4000, 64


def train() -> torch.nn.Module:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    config = transformers.BertConfig(
        vocab_size=DIGITS,
        num_labels=DIGITS,
        max_position_embeddings=LONGEST,
        hidden_size=32,
        intermediate_size=96,
        num_attention_heads=2,
        num_hidden_layers=2,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        initializer_range=0.1,
        pad_token_id=None,
        attn_implementation="eager",
    )
    model = transformers.BertForTokenClassification(config)
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=5e-3, total_steps=STEPS)
    for step in range(STEPS):
        digits = torch.randint(DIGITS, (BATCH, 1 + step * 7 % LONGEST))
        optimiser.zero_grad()
        model(digits, labels=digits.sort().values).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return model


def sorter(path: Path) -> None:
    module = Adapter(train(), lambda model, digits: model(digits[None]).logits[0].argmax(-1))
    axes = {0: "length"}
    onnx.save(export(module, {"digits": Input(torch.tensor([3, 1, 2]), axes)}, {"sorted": axes}), path)
