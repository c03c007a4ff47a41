"""The families that mix all the general steps, on small values."""

from tests.random_graphs.steps import composites, control, elementwise, norms, reductions, views, vision
from tests.random_graphs.steps.common import grow

STEPS = {
    elementwise.unary: 5,
    elementwise.binary: 9,
    elementwise.divide: 1,
    elementwise.where: 2,
    elementwise.cast: 2,
    elementwise.size_as_a_value: 1,
    views.transpose: 4,
    views.reshape: 4,
    views.cut: 4,
    views.concat: 4,
    views.split: 1,
    views.pad: 2,
    views.repeat: 2,
    views.index: 2,
    reductions.reduce: 4,
    reductions.along_an_axis: 2,
    reductions.sized_by_data: 2,
    reductions.product: 5,
    composites.norm: 2,
    composites.gelu: 1,
    composites.attention: 3,
    norms.normalise: 1,
    vision.convolve: 1,
    vision.pool: 1,
    control.branch: 1,
    control.loop: 1,
}
IMAGE_STEPS = STEPS | {
    elementwise.unary: 15,
    elementwise.binary: 19,
    views.concat: 14,
    vision.convolve: 70,
    vision.pool: 25,
    vision.upsample: 4,
    vision.excite: 4,
    vision.batch_norm: 7,
}


def outputs_of(g):
    leaves = g.leaves()
    return [value for value in g.results if value in leaves or g.random.random() < 0.05]


def tensors(g):
    grow(g, STEPS, g.input([g.size(33) for _ in range(g.random.randint(1, 4))]), g.random.randint(2, 10))
    return outputs_of(g)


def images(g):
    grow(g, IMAGE_STEPS, vision.image(g), g.random.randint(2, 8))
    return outputs_of(g)
