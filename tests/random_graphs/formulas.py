"""Operators in float64, where ONNX Runtime has no such kernel or may not be trusted."""

import numpy as np


def convolution(x, weights, group=1, strides=None, pads=None, **_):
    axes = x.ndim - 2
    strides, pads = strides or [1] * axes, pads or [0] * 2 * axes
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:axes], pads[axes:], strict=True)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], range(2, x.ndim))
    windows = windows[:, :, *(slice(None, None, stride) for stride in strides)]
    summed = ([1, *range(x.ndim, x.ndim + axes)], range(1, x.ndim))
    pairs = zip(np.split(windows, group, 1), np.split(weights, group), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*pair, summed) for pair in pairs], -1), -1, 1)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def along(vector, axis, rank):
    """Shaped to broadcast along an axis. A scalar stays one."""
    return vector.reshape([-1] + [1] * (rank - 1 - axis % rank)) if np.ndim(vector) else vector
