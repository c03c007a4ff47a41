"""Networks that make images: diffusion, super-resolution, style transfer and warping."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.export.zoo.architecture import Architecture, Zoo, image


def conv3(channels: int, features: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels, features, 3, stride, 1)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def normed_conv(channels: int, features: int) -> nn.Sequential:
    return nn.Sequential(nn.GroupNorm(32, channels), nn.SiLU(), conv3(channels, features))


def diffusion_block(channels: int) -> Residual:
    return Residual(normed_conv(channels, channels), normed_conv(channels, channels))


class SpatialAttention(nn.Module):
    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.GroupNorm(32, channels)
        self.projections = nn.ModuleList(nn.Linear(channels, channels) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        tokens = self.norm(x).flatten(2).transpose(1, 2)
        q, k, v = (
            each(tokens).view(batch, -1, self.heads, channels // self.heads).transpose(1, 2)
            for each in self.projections[:3]
        )
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return x + self.projections[3](mixed).transpose(1, 2).reshape(batch, channels, height, width)


class Skip(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], 1)


def diffusion_unet() -> Architecture:
    inner = Skip(conv3(320, 320, 2), diffusion_block(320), SpatialAttention(320, 8), nn.Upsample(scale_factor=2))
    layers = [conv3(4, 320), diffusion_block(320), inner, normed_conv(640, 320), normed_conv(320, 4)]
    return Architecture(nn.Sequential(*layers), image(24, 24, 4))


def vae_decoder() -> Architecture:
    layers = [conv3(4, 256), diffusion_block(256), SpatialAttention(256, 1), nn.Upsample(scale_factor=2)]
    return Architecture(
        nn.Sequential(*layers, normed_conv(256, 128), diffusion_block(128), normed_conv(128, 3)), image(24, 24, 4)
    )


def unet() -> Architecture:
    def double(channels: int, features: int) -> nn.Sequential:
        return nn.Sequential(conv3(channels, features), nn.ReLU(), conv3(features, features), nn.ReLU())

    def level(channels: int, *inner: nn.Module) -> nn.Sequential:
        up = nn.ConvTranspose2d(2 * channels, channels, 2, 2)
        return nn.Sequential(
            Skip(nn.MaxPool2d(2), double(channels, 2 * channels), *inner, up), double(2 * channels, channels)
        )

    return Architecture(nn.Sequential(double(3, 32), level(32, level(64)), nn.Conv2d(32, 2, 1)), image(128, 128))


def edsr() -> Architecture:
    blocks = [Residual(conv3(64, 64), nn.ReLU(), conv3(64, 64)) for _ in range(2)]
    return Architecture(
        nn.Sequential(conv3(3, 64), *blocks, conv3(64, 256), nn.PixelShuffle(2), conv3(64, 3)), image(64, 64)
    )


def esrgan() -> Architecture:
    dense = [Skip(conv3(64 + 32 * k, 32), nn.LeakyReLU(0.2)) for k in range(4)]
    layers = [conv3(3, 64), Residual(*dense, conv3(192, 64)), nn.Upsample(scale_factor=2), conv3(64, 64), conv3(64, 3)]
    return Architecture(nn.Sequential(*layers), image(64, 64))


def style_transfer() -> Architecture:
    def step(channels: int, features: int, taps: int = 3, stride: int = 1) -> nn.Sequential:
        conv = nn.Conv2d(channels, features, taps, stride)
        return nn.Sequential(nn.ReflectionPad2d(taps // 2), conv, nn.InstanceNorm2d(features, affine=True), nn.ReLU())

    down = [step(3, 32, 9), step(32, 64, stride=2), Residual(step(64, 64), step(64, 64))]
    return Architecture(
        nn.Sequential(*down, nn.Upsample(scale_factor=2), step(64, 32), step(32, 3, 9)), image(128, 128)
    )


def dcgan() -> Architecture:
    steps = (
        nn.Sequential(nn.ConvTranspose2d(channels, features, 4, 2, 1), nn.BatchNorm2d(features), nn.ReLU())
        for channels, features in itertools.pairwise([256, 128, 64, 3])
    )
    return Architecture(nn.Sequential(*steps), image(16, 16, 256))


def optical_flow() -> Architecture:
    def warp(model: nn.Module, x: Tensor) -> Tensor:
        flow = functional.interpolate(model(x), scale_factor=4.0, mode="bilinear")
        return functional.grid_sample(x, flow.permute(0, 2, 3, 1).tanh(), align_corners=False)

    model = nn.Sequential(conv3(6, 32, 2), nn.PReLU(32), conv3(32, 64, 2), nn.PReLU(64), conv3(64, 2))
    return Architecture(model, image(256, 256, 6), warp)


ZOO: Zoo = {
    "diffusion-unet": diffusion_unet,
    "vae-decoder": vae_decoder,
    "unet": unet,
    "edsr": edsr,
    "esrgan": esrgan,
    "style-transfer": style_transfer,
    "dcgan": dcgan,
    "optical-flow": optical_flow,
}
