"""Norms that read their input through views, or in the layout that a convolution leaves."""

from tests.random_graphs.graph import require
from tests.random_graphs.steps import composites, views, vision
from tests.random_graphs.steps.common import apply, axis_of, has_elements

EPSILON = 0.01
"""Large, so that a row of equal numbers does not magnify their rounding."""
BEFORE = {vision.convolve: 4, vision.upsample: 4, views.transpose: 2, views.reshape: 1, views.cut: 2, views.concat: 2}


def normalise(g, x):
    require(x.rank > 0 and x.dtype == "float32" and has_elements(x))
    kind = g.random.choice(
        ["instance", "group", "exported group"] * 2 * vision.is_image(x) + ["layer", "rms", "softmax"]
    )
    axis = axis_of(g, x)
    match kind:
        case "softmax":
            return g.add(g.random.choice(["Softmax", "LogSoftmax"]), x, axis=axis)
        case "layer" | "rms":
            name = "LayerNormalization" if kind == "layer" else "RMSNormalization"
            return g.add(name, x, g.operand(x.shape[axis:]), axis=axis, epsilon=EPSILON)
    channels = x.shape[1]
    if kind == "instance":
        return g.add("InstanceNormalization", x, g.operand([channels]), g.operand([channels]), epsilon=EPSILON)
    groups = g.random.choice([count for count in range(1, channels[0] + 1) if channels[0] % count == 0])
    if kind == "group":
        gain, shift = g.operand([channels]), g.operand([channels])
        return g.add("GroupNormalization", x, gain, shift, num_groups=groups, epsilon=EPSILON)
    grouped = g.add("Reshape", x, g.constant([0, groups, -1]))
    gain, shift = g.constant([1] * groups, x.dtype), g.constant([0] * groups, x.dtype)
    return g.add("Reshape", g.add("InstanceNormalization", grouped, gain, shift, epsilon=EPSILON), g.add("Shape", x))


def after_views(g):
    x = vision.image(g)
    for _ in range(g.random.randint(1, 3)):
        x = apply(g, BEFORE, x)
    x = normalise(g, x) if g.random.random() < 0.85 else composites.norm(g, x)
    return [apply(g, BEFORE, x) if g.random.random() < 0.3 else x]
