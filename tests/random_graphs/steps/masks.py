"""The attention operators, under masks that hide some keys from a query, and all of them from others."""

import numpy as np

from tests.random_graphs.graph import RUNS, fixed


def mask(g, shape, dtype=np.float32):
    """True, or a finite bias, where a key is seen."""

    def one(sizes):
        is_seen = (g.numbers.random(sizes) < 0.7) & (g.numbers.random((*sizes[:-1], 1)) < 0.7)
        return is_seen if dtype is bool else np.where(is_seen, g.elements(sizes), -np.inf).astype(dtype)

    return g.given(map(one, zip(*shape, strict=True)))


def hidden_rows(g):
    shared, width = g.random.randint(1, 2), g.random.choice([8, 16, 32])
    heads = shared * g.random.choice([1, 2, 3])
    batch = g.random.choice([fixed(1), tuple(g.random.choices([1, 2], k=RUNS))])
    fresh = tuple(g.random.choices([1, 1, 2, 7, 26], k=RUNS))
    # GroupQueryAttention continues a batch of several sequences by one token only.
    past = tuple(g.random.choice([0, 3, 40, 130]) * (b == 1 or n == 1) for b, n in zip(batch, fresh, strict=True))
    total = tuple(old + new for old, new in zip(past, fresh, strict=True))
    scores = [g.random.choice([batch, fixed(1)]), fixed(g.random.choice([heads, 1])), fresh, total]
    query, key, value = (g.input([batch, fresh, fixed(count * width)]) for count in (heads, shared, shared))
    caches = [g.input([batch, fixed(shared), past, fixed(width)]) for _ in range(2)]
    attributes = {"kv_num_heads": shared, "results": 3}
    if g.random.random() < 0.4:
        seen = mask(g, scores, g.random.choice([bool, np.float32]))
        attributes |= {"q_num_heads": heads, "is_causal": g.random.randrange(2), "softcap": g.random.choice([0.0, 2.0])}
        return g.add("Attention", query, key, value, seen, *caches, **attributes)
    # With a softcap, or with one key in all, ONNX Runtime gives NaN for a hidden row, and such a node is dropped.
    attributes |= g.random.choice([{}, {}, {"local_window_size": 4}, {"smooth_softmax": 1}])
    last = g.given(np.full(b, n - 1, np.int32) for b, n in zip(batch, total, strict=True))
    operands = [query, key, value, *caches, last, g.given(map(np.int32, total)), None, None, None, mask(g, scores)]
    return g.add("GroupQueryAttention", *operands, domain="com.microsoft", num_heads=heads, **attributes)
