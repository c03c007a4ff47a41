"""Small networks with random weights, of the kinds that users bring."""

import numpy as np

from support.models import floats, integers, model_from_text


class Weights(dict):
    def new(self, *shape, fan_in=None):
        name = f"w{len(self)}"
        self[name] = floats(*shape, seed=len(self)) / np.float32(np.sqrt(fan_in or shape[0]))
        return name

    def conv(self, x, y, channels, features, size, stride=1):
        weights, bias = self.new(features, channels, size, size, fan_in=channels * size * size), self.new(features)
        return f"{y} = Conv<strides=[{stride}, {stride}], pads={[size // 2] * 4}>({x}, {weights}, {bias})\n"


def resnet(width=16):
    w = Weights()
    body = w.conv("images", "stem", 3, width, 7, 2) + "a = Relu(stem)\n"
    body += "x0 = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(a)\n"
    for k, (channels, features, stride) in enumerate([(width, width, 1), (width, 2 * width, 2)]):
        body += w.conv(f"x{k}", f"b{k}", channels, features, 3, stride) + f"c{k} = Relu(b{k})\n"
        body += w.conv(f"c{k}", f"d{k}", features, features, 3) + w.conv(
            f"x{k}", f"e{k}", channels, features, 1, stride
        )
        body += f"f{k} = Add(d{k}, e{k})\nx{k + 1} = Relu(f{k})\n"
    body += f"g = GlobalAveragePool(x2)\nh = Flatten(g)\nlogits = Gemm(h, {w.new(2 * width, 10)}, {w.new(10)})"
    return model_from_text(f"resnet (float[n, 3, h, w] images) => (float[n, 10] logits) {{ {body} }}", weights=w)


def detector():
    """Proposes a box at each cell, and keeps some by non-maximum suppression."""
    w = Weights()
    body = w.conv("images", "a", 3, 16, 3, 2) + "b = Relu(a)\n" + w.conv("b", "c", 16, 6, 3, 2)
    return model_from_text(
        f"""detector (float[1, 3, h, w] images) => (float[k, 4] boxes, int64[k, 3] kept)
            <int64[3] flat = {{1, 6, -1}}, int64[2] parts = {{4, 2}}, int64[1] most = {{20}}, float[1] half = {{0.5}},
             int64 zero = {{0}}, int64 two = {{2}}> {{
          {body}
          d = Sigmoid(c)
          e = Reshape(d, flat)
          edges, scores = Split<axis=1>(e, parts)
          proposed = Transpose<perm=[0, 2, 1]>(edges)
          kept = NonMaxSuppression<center_point_box=1>(proposed, scores, most, half, half)
          numbers = Gather<axis=1>(kept, two)
          all = Gather(proposed, zero)
          boxes = Gather(all, numbers)
        }}""",
        weights=w,
    )


class Decoder:
    """A decoder in the manner of Llama, spelled as PyTorch exports it: rotary positions, grouped keys, tied weights."""

    VOCABULARY, POSITIONS, LAYERS, HEADS, KEY_HEADS, DEPTH = 100, 400, 2, 4, 2, 16
    HIDDEN = HEADS * DEPTH

    def __init__(self):
        self.past = [f"past.{layer}.{part}" for layer in range(self.LAYERS) for part in ("key", "value")]
        self._weights = w = Weights()
        table = w.new(self.VOCABULARY, self.HIDDEN, fan_in=4)
        angles = np.arange(self.POSITIONS)[:, None] * np.tile(0.7 ** np.arange(self.DEPTH // 2), 2)
        half = self.DEPTH // 2
        w |= {"cosines": np.cos(angles).astype("f"), "sines": np.sin(angles).astype("f")}
        w |= {"low": [0], "one": [1], "middle": [half], "high": [self.DEPTH], "last": [-1], "third": [2]}
        w |= {
            "repeats": [1, 1, self.HEADS // self.KEY_HEADS, 1, 1],
            "heads": [0, 0, -1, self.DEPTH],
            "whole": [0, 0, -1],
        }
        w |= {"all_heads": [0, self.HEADS, -1, self.DEPTH], "zero": 0, "step": 1}
        w |= {"two": np.float32(2), "tiny": np.float32(1e-5), "scale": np.float32(self.DEPTH**-0.5)}
        w |= {"shown": np.float32(0), "hidden": np.finfo("f").min}
        body = f"""x0 = Gather({table}, ids)
            cos_rows = Gather(cosines, positions) cos = Unsqueeze(cos_rows, one)
            sin_rows = Gather(sines, positions) sin = Unsqueeze(sin_rows, one)
            sizes = Shape(mask) total = Gather(sizes, step) keys = Range(zero, total, step)
            places = Unsqueeze(positions, last) causal = LessOrEqual(keys, places)
            real = Cast<to=9>(mask) real_keys = Unsqueeze(real, one) seen = And(causal, real_keys)
            bias_rows = Where(seen, shown, hidden) bias = Unsqueeze(bias_rows, one)
            {"".join(map(self._layer, range(self.LAYERS)))} {self._norm(f"x{self.LAYERS}", "final")}
            head = Transpose({table}) logits = MatMul(final, head)"""
        cache = f"float[batch, {self.KEY_HEADS}, {{}}, {self.DEPTH}]"
        past = ", ".join(f'{cache.format("past")} "{name}"' for name in self.past)
        present = ", ".join(f'{cache.format("total")} "{name.replace("past", "present")}"' for name in self.past)
        self.model = model_from_text(
            f"""decoder (int64[batch, new] ids, int64[batch, total] mask, int64[batch, new] positions, {past})
                => (float[batch, new, {self.VOCABULARY}] logits, {present}) {{ {body} }}""",
            weights=w,
        )

    def feeds(self, batch, new, past):
        """`past` is a length, for a random cache, or the cache."""
        if isinstance(past, int):
            past = [floats(batch, self.KEY_HEADS, past, self.DEPTH, seed=k) for k in range(len(self.past))]
        length = past[0].shape[2]
        return {
            "ids": integers(0, self.VOCABULARY, batch, new, seed=length),
            "mask": np.ones((batch, length + new), np.int64),
            "positions": np.tile(np.arange(length, length + new), (batch, 1)),
        } | dict(zip(self.past, past, strict=True))

    def _norm(self, x, y):
        return f"""{y}_2 = Pow({x}, two) {y}_mean = ReduceMean({y}_2, last) {y}_safe = Add({y}_mean, tiny)
            {y}_root = Sqrt({y}_safe) {y}_unit = Div({x}, {y}_root)
            {y} = Mul({y}_unit, {self._weights.new(self.HIDDEN, fan_in=1)})\n"""

    def _heads(self, x, y, heads):
        return f"""{y}_flat = MatMul({x}, {self._weights.new(self.HIDDEN, heads * self.DEPTH)})
            {y}_split = Reshape({y}_flat, heads) {y} = Transpose<perm=[0, 2, 1, 3]>({y}_split)\n"""

    def _rotated(self, x, y):
        return f"""{y}_a = Slice({x}, low, middle, last) {y}_b = Slice({x}, middle, high, last) {y}_c = Neg({y}_b)
            {y}_d = Concat<axis=-1>({y}_c, {y}_a) {y}_e = Mul({x}, cos) {y}_f = Mul({y}_d, sin)
            {y} = Add({y}_e, {y}_f)\n"""

    def _cached(self, x, y, name):
        return f""""present.{name}" = Concat<axis=2>("past.{name}", {x}) {y}_a = Unsqueeze("present.{name}", third)
            {y}_b = Expand({y}_a, repeats) {y} = Reshape({y}_b, all_heads)\n"""

    def _layer(self, k):
        w, size = self._weights, self.HIDDEN
        return f"""{self._norm(f"x{k}", f"n{k}")} {self._heads(f"n{k}", f"q{k}", self.HEADS)}
            {self._heads(f"n{k}", f"k{k}", self.KEY_HEADS)} {self._heads(f"n{k}", f"v{k}", self.KEY_HEADS)}
            {self._rotated(f"q{k}", f"rq{k}")} {self._rotated(f"k{k}", f"rk{k}")}
            {self._cached(f"rk{k}", f"ks{k}", f"{k}.key")} {self._cached(f"v{k}", f"vs{k}", f"{k}.value")}
            kt{k} = Transpose<perm=[0, 1, 3, 2]>(ks{k}) s{k} = MatMul(rq{k}, kt{k}) t{k} = Mul(s{k}, scale)
            u{k} = Add(t{k}, bias) p{k} = Softmax(u{k}) o{k} = MatMul(p{k}, vs{k})
            ot{k} = Transpose<perm=[0, 2, 1, 3]>(o{k}) of{k} = Reshape(ot{k}, whole)
            a{k} = MatMul(of{k}, {w.new(size, size)}) y{k} = Add(x{k}, a{k}) {self._norm(f"y{k}", f"m{k}")}
            g{k} = MatMul(m{k}, {w.new(size, 3 * size)}) sg{k} = Sigmoid(g{k}) gate{k} = Mul(g{k}, sg{k})
            up{k} = MatMul(m{k}, {w.new(size, 3 * size)}) h{k} = Mul(gate{k}, up{k})
            d{k} = MatMul(h{k}, {w.new(3 * size, size)}) x{k + 1} = Add(y{k}, d{k})\n"""
