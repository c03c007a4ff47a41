"""Quantised models and their inputs."""

import numpy as np

from support.models import floats, integers, model_from_text

NAMES = {np.uint8: "uint8", np.int8: "int8"}


def codes(dtype, *shape, seed=0):
    """Half of them are at the ends of the range, where a kernel that saturates would be wrong."""
    limits = np.iinfo(dtype)
    return integers(limits.min - 128, limits.max + 128, *shape, seed=seed).clip(limits.min, limits.max).astype(dtype)


def in_blocks(bits, block, depth, columns, zeros, level):
    blocks = -(-depth // block)
    weights = {
        "codes": codes(np.uint8, columns, blocks, block * bits // 8),
        "scales": floats(columns * blocks) / np.float32(2**bits * depth**0.5),
        "bias": floats(columns),
    }
    if zeros:
        packed = codes(np.uint8, columns * -(-blocks * bits // 8), seed=1)
        weights["zeros"] = packed if zeros == "packed" else floats(columns * blocks) + 7
    text = f"""<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>
        main (float[b, m, {depth}] x) => (float[b, m, {columns}] y) {{
          y = com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits}, block_size={block},
            accuracy_level={level}>(
              x, codes, scales, {"zeros" if zeros else '""'}, "", bias) }}"""
    return model_from_text(text, weights=weights)


def convolved(image, weights, stride, groups):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(image, [(0, 0)] * 2 + [(1, 1)] * 2), weights.shape[2:], (2, 3)
    )
    pairs = zip(np.split(windows[:, :, ::stride, ::stride], groups, 1), np.split(weights, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,fcij->nfhw", *pair) for pair in pairs], 1)
