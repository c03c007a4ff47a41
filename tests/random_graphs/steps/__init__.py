"""The families of graphs, and the steps that they are made of.

A step adds a node or a few, starting from a value of the graph, and gives the last result. A family fills an empty
graph and gives its outputs. Either may raise RejectedError.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from tests.random_graphs.graph import Graph, RejectedError
from tests.random_graphs.steps import halves, integers, long_axes, masks, mixed, noise, norms, powers, quantised


@dataclass(frozen=True)
class Family:
    name: str
    share: int
    """Of every 50 seeds in a row. That has no factor in common with the periods of the trial's settings."""
    graph: type[Graph]
    fill: Callable


FAMILIES = (
    Family("tensors", 10, Graph, mixed.tensors),
    Family("images", 4, Graph, mixed.images),
    Family("norms", 3, Graph, norms.after_views),
    Family("integers", 16, integers.IntegerGraph, integers.wrapping),
    Family("powers", 1, integers.IntegerGraph, powers.exact),
    Family("long", 4, long_axes.LongGraph, long_axes.long_sum),
    Family("float16", 4, halves.HalfGraph, halves.large_values),
    Family("quantised", 6, quantised.QuantisedGraph, quantised.layers),
    Family("masks", 1, Graph, masks.hidden_rows),
    Family("noise", 1, noise.NoiseGraph, noise.in_a_loop),
)
MOST_ATTEMPTS = 200
SCHEDULE = [family for family in FAMILIES for _ in range(family.share)]


def family_of(seed):
    return SCHEDULE[seed % len(SCHEDULE)]


def generate(seed):
    """A graph and its outputs."""
    family, refusals = family_of(seed), 0
    for attempt in range(MOST_ATTEMPTS):
        graph = family.graph(seed + (attempt << 40))
        graph.refusals = refusals
        with suppress(RejectedError):
            if outputs := family.fill(graph):
                return graph, outputs
        refusals = graph.refusals
    raise RuntimeError(f"seed {seed} gives no graph of the family {family.name}")
