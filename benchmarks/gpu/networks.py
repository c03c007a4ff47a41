"""BERT-base, ResNet-50 and a Llama-like decoder, with random weights, and the calls that each is timed on."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional

DEPTH = 64
"""Of an attention head."""


def heads_of(x: Tensor) -> Tensor:
    return x.view(x.size(0), x.size(1), -1, DEPTH).transpose(1, 2)


def joined(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)


class EncoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.Linear(width, 3 * width)
        self.mix, self.norm, self.last_norm = nn.Linear(width, width), nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        query, key, value = map(heads_of, self.projections(x).split(self.mix.in_features, -1))
        x = self.norm(x + self.mix(joined(functional.scaled_dot_product_attention(query, key, value, bias))))
        return self.last_norm(x + self.feed_forward(x))


class Bert(nn.Module):
    def __init__(self, words: int, width: int, layers: int) -> None:
        super().__init__()
        self.words, self.places, self.norm = nn.Embedding(words, width), nn.Embedding(512, width), nn.LayerNorm(width)
        self.layers = nn.ModuleList(EncoderLayer(width) for _ in range(layers))

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        x = self.norm(self.words(ids) + self.places.weight[: ids.size(1)])
        bias = (1 - mask[:, None, None].float()) * -1e4
        for layer in self.layers:
            x = layer(x, bias)
        return (x,)


def convolution(channels: int, features: int, size: int, stride: int = 1) -> nn.Module:
    """Its bias stands for a folded batch norm, so that PyTorch has no more to do than VMX."""
    layer = nn.Conv2d(channels, features, size, stride, size // 2)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return layer


class Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        steps = convolution(channels, width, 1), convolution(width, width, 3, stride), convolution(width, 4 * width, 1)
        self.steps = nn.Sequential(steps[0], nn.ReLU(), steps[1], nn.ReLU(), steps[2])
        self.shortcut = nn.Identity() if channels == 4 * width else convolution(channels, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.steps(x) + self.shortcut(x))


class ResNet(nn.Module):
    def __init__(self, width: int, depths: tuple[int, ...]) -> None:
        super().__init__()
        self.steps = nn.Sequential(convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        channels = width
        for stage, depth in enumerate(depths):
            for block in range(depth):
                self.steps.append(Bottleneck(channels, width << stage, 2 if stage and not block else 1))
                channels = 4 * width << stage
        self.steps.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)])

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return (self.steps(images),)


def normalised(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-5)


class DecoderLayer(nn.Module):
    GROUP = 2

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sizes = [width, width // self.GROUP, width // self.GROUP]
        self.projections, self.mix = nn.Linear(width, sum(self.sizes), False), nn.Linear(width, width, False)
        self.gate, self.up = nn.Linear(width, 3 * width, False), nn.Linear(width, 3 * width, False)
        self.down = nn.Linear(3 * width, width, False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, seen: Tensor, keys: Tensor, values: Tensor) -> list[Tensor]:
        query, key, value = map(heads_of, self.projections(normalised(x)).split(self.sizes, -1))
        query, key = (
            v * cos + torch.cat([-v[..., DEPTH // 2 :], v[..., : DEPTH // 2]], -1) * sin for v in (query, key)
        )
        cache = [torch.cat([keys, key], 2), torch.cat([values, value], 2)]
        repeated = (part[:, :, None].expand(-1, -1, self.GROUP, -1, -1).flatten(1, 2) for part in cache)
        x = x + self.mix(joined(functional.scaled_dot_product_attention(query, *repeated, seen)))
        y = normalised(x)
        return [x + self.down(functional.silu(self.gate(y)) * self.up(y)), *cache]


class Decoder(nn.Module):
    def __init__(self, words: int, width: int, layers: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.layers = nn.ModuleList(DecoderLayer(width) for _ in range(layers))
        self.register_buffer("rates", (1e4 ** -torch.linspace(0, 1, DEPTH // 2)).repeat(2))

    def forward(self, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        places = torch.arange(past[0].size(2) + ids.size(1), device=ids.device)
        new = places[past[0].size(2) :, None]
        angles = new * self.rates
        x, present, shared = self.words(ids), [], (angles.cos(), angles.sin(), places <= new)
        for number, layer in enumerate(self.layers):
            x, *cache = layer(x, *shared, *past[2 * number : 2 * number + 2])
            present += cache
        return functional.linear(normalised(x[:, -1]), self.words.weight), *present


@dataclass
class Network:
    module: nn.Module
    axes: list[dict[int, str]]
    """The symbolic axes of each input."""
    workloads: dict[str, list[list[Tensor]]] = field(default_factory=dict)
    """The inputs of each call. Those that a call lacks are the last outputs of the call before it."""


TOKENS = {0: "batch", 1: "sequence"}
CHANGING, LARGE = "batch 1, changing shapes", "large batch"


def bert(tiny: bool) -> Network:
    lengths, large = ([5, 9], (2, 7)) if tiny else ([8 + 47 * k % 377 for k in range(32)], (64, 256))
    calls = [
        [torch.randint(99, shape), torch.ones(shape, dtype=torch.int64)]
        for shape in [large, *((1, n) for n in lengths)]
    ]
    module = Bert(99, DEPTH, 1) if tiny else Bert(30522, 768, 12)
    return Network(module, [TOKENS] * 2, {CHANGING: calls[1:], LARGE: calls[:1]})


def resnet(tiny: bool) -> Network:
    sizes = [(17, 24), (32, 19)] if tiny else [(160 + 37 * k % 225, 160 + 59 * k % 225) for k in range(32)]
    large = torch.randn((2, 3, 16, 16) if tiny else (64, 3, 224, 224))
    module = ResNet(8, (1, 1)) if tiny else ResNet(64, (3, 4, 6, 3))
    workloads = {CHANGING: [[torch.randn(1, 3, *size)] for size in sizes], LARGE: [[large]]}
    return Network(module, [{0: "batch", 2: "height", 3: "width"}], workloads)


def decoder(tiny: bool) -> Network:
    words, width, layers, steps, context, batch = (99, 2 * DEPTH, 1, 3, 5, 2) if tiny else (32000, 1024, 8, 48, 512, 32)

    def inputs(rows: int, new: int, past: int) -> list[Tensor]:
        cache = (rows, width // DEPTH // DecoderLayer.GROUP, past, DEPTH)
        return [torch.randint(words, (rows, new)), *(torch.randn(cache) for _ in range(2 * layers))]

    decoding = [inputs(1, 1, context), *([torch.randint(words, (1, 1))] for _ in range(steps))]
    axes = [TOKENS, *[{0: "batch", 2: "past"}] * (2 * layers)]
    return Network(Decoder(words, width, layers), axes, {CHANGING: decoding, LARGE: [inputs(batch, context, 2)]})


NETWORKS = {"bert": bert, "resnet": resnet, "decoder": decoder}
