"""Text, speech and recurrent models."""

from typing import Any

import torch
import transformers
from torch import nn

from benchmarks.export.onnx_export import Input
from benchmarks.export.zoo.architecture import Architecture, Zoo, signal, tokens
from benchmarks.export.zoo.generative import Residual

BASE: dict[str, Any] = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}


def text(kind: str, head: str = "Model", length: int = 128, **options: Any) -> Architecture:
    config = getattr(transformers, kind + "Config")(**{"vocab_size": 1000, "num_hidden_layers": 2, **options})
    config.use_cache = False
    config._attn_implementation = "eager"
    config._experts_implementation = "eager"
    return Architecture(getattr(transformers, kind + head)(config), tokens(length), lambda model, ids: model(ids)[0])


def speech(kind: str, **options: Any) -> Architecture:
    config = getattr(transformers, kind + "Config")(num_hidden_layers=2, **options)
    return Architecture(getattr(transformers, kind + "Model")(config), signal(1, 32000, axis=1), lambda m, x: m(x)[0])


def hifigan() -> Architecture:
    config = transformers.SpeechT5HifiGanConfig(
        upsample_initial_channel=256,
        resblock_kernel_sizes=[3, 7],
        resblock_dilation_sizes=[[1, 3], [1, 3]],
        initializer_range=0.05,
    )
    return Architecture(transformers.SpeechT5HifiGan(config), signal(1, 40, 80, axis=1))


def conv_tasnet() -> Architecture:
    def block(dilation: int) -> nn.Module:
        depthwise = nn.Conv1d(512, 512, 3, padding=dilation, dilation=dilation, groups=512)
        widen = [nn.Conv1d(128, 512, 1), nn.PReLU(), nn.GroupNorm(1, 512)]
        return Residual(*widen, depthwise, nn.PReLU(), nn.GroupNorm(1, 512), nn.Conv1d(512, 128, 1))

    layers = [nn.Conv1d(1, 128, 16, 8), block(1), block(8), nn.ConvTranspose1d(128, 1, 16, 8)]
    return Architecture(nn.Sequential(*layers), signal(1, 1, 16000, axis=2))


def recurrent(model: nn.Module, batch: int) -> Architecture:
    return Architecture(model, {"steps": Input(torch.randn(100, batch, 128), {0: "length"})}, lambda m, x: m(x)[0])


ZOO: Zoo = {
    "mpnet": lambda: text("MPNet"),
    "deberta": lambda: text(
        "DebertaV2", relative_attention=True, pos_att_type=["p2c", "c2p"], position_buckets=256, **BASE
    ),
    "t5-encoder": lambda: text("T5", "EncoderModel", num_layers=2),
    "albert": lambda: text("Albert", **BASE),
    "mobilebert": lambda: text("MobileBert"),
    "convbert": lambda: text("ConvBert"),
    "gpt-neox": lambda: text("GPTNeoX", **BASE),
    "bloom": lambda: text("Bloom", hidden_size=768, n_head=12),
    "gemma2": lambda: text("Gemma2", num_key_value_heads=4, head_dim=64, **BASE),
    "mamba": lambda: text("Mamba", length=16),
    "wav2vec2": lambda: speech("Wav2Vec2"),
    "conformer": lambda: speech(
        "Wav2Vec2Conformer", hidden_size=256, num_attention_heads=4, intermediate_size=1024, conv_dim=[128] * 7
    ),
    "hifigan": hifigan,
    "conv-tasnet": conv_tasnet,
    "lstm": lambda: recurrent(nn.LSTM(128, 256, 2, bidirectional=True), 1),
    "gru": lambda: recurrent(nn.GRU(128, 256, 2), 8),
}
