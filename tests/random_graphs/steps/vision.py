"""Steps on images."""

import numpy as np

from tests.random_graphs.graph import fixed, require
from tests.random_graphs.steps.common import has_elements


def image(g):
    channels = fixed(g.random.choice([3, 8, 16, 20, 32]))
    return g.input([g.size(3), channels, *(g.size(23) for _ in range(g.random.choice([1, 2, 2, 2])))])


def is_image(x):
    return x.rank in (3, 4) and x.dtype == np.float32 and has_elements(x) and len(set(x.shape[1])) == 1


def window(g, x):
    """Attributes with which the window fits the padded image."""
    size, stride = g.random.choice([1, 1, 2, 3, 3, 3, 3, 5]), g.random.choice([1, 1, 1, 2])
    axes = x.rank - 2
    pads = [size // 2] * 2 * axes if g.random.random() < 0.7 else [g.random.randrange(size) for _ in range(2 * axes)]
    require(all(min(n) + pads[k] + pads[k + axes] >= size for k, n in enumerate(x.shape[2:])))
    return {"kernel_shape": [size] * axes, "strides": [stride] * axes, "pads": pads}


def convolve(g, x):
    require(is_image(x))
    channels, attributes = x.shape[1][0], window(g, x)
    groups = g.random.choice([1, 1, 1, channels, channels, 2 - channels % 2])
    features = groups * g.random.choice([1, 1, 1, 2] if groups > 2 else [3, 8, 16, 24, 32, 70])
    taps = attributes["kernel_shape"]
    is_transposed = g.random.random() < 0.1
    shape = [channels, features // groups, *taps] if is_transposed else [features, channels // groups, *taps]
    weights = g.elements(shape) / np.float32(np.prod(shape[1:]) ** 0.5)
    bias = g.random.choice([None, g.operand([fixed(features)])])
    weights = g.parameter(weights, 0.9)
    return g.add("ConvTranspose" if is_transposed else "Conv", x, weights, bias, group=groups, **attributes)


def pool(g, x):
    """The window may overhang the padded image by less than a stride, which leaves one row."""
    require(is_image(x))
    name = g.random.choice(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"])
    attributes = {"count_include_pad": g.random.randrange(2)} if name == "AveragePool" else {}
    if g.random.random() < 0.5:
        return g.add(name, x, **attributes, **window(g, x))
    taps, strides, before, after = [], [], [], []
    for size in x.shape[2:]:
        strides.append(g.random.randint(1, 4))
        taps.append(min(min(size) + g.random.randrange(strides[-1]), g.random.choice([2, 3, 5, 9, 17])))
        for pads in (before, after):
            pads.append(g.random.choice([0, 0, 0, min(1, taps[-1] - 1)]))
    attributes |= {"kernel_shape": taps, "strides": strides, "pads": before + after}
    return g.add(name, x, ceil_mode=int(g.random.random() < 0.2), **attributes)


def upsample(g, x):
    require(is_image(x))
    scales = g.constant([1, 1] + [g.random.choice([2, 2, 2, 4])] * (x.rank - 2), np.float32)
    return g.add("Resize", x, None, scales, mode=g.random.choice(["nearest", "linear"]))


def excite(g, x):
    require(is_image(x))
    return g.add("Mul", x, g.add("Sigmoid", g.add("GlobalAveragePool", x)))


def batch_norm(g, x):
    require(is_image(x))
    gain, shift, mean = (g.operand(x.shape[1:2]) for _ in range(3))
    return g.add("BatchNormalization", x, gain, shift, mean, g.constant(np.abs(g.elements(x.shape[1][0])) + 1))
