"""What the benchmark measures; the JSON file is these classes. Times are in seconds and sizes in bytes."""

import statistics
from dataclasses import dataclass, field

from benchmarks.compare.engines import BASELINE, OPTIMISED, ROUNDING_ENGINES

TOLERANCE = 1e-4
ROUNDED_TOLERANCE = 0.1


def tolerance_of(engine: str, usual: float) -> float:
    return max(usual, ROUNDED_TOLERANCE) if engine in ROUNDING_ENGINES else usual


@dataclass
class Timing:
    """One engine at one shape."""

    error: float
    new_shape: float
    """The first run at this shape."""
    bursts: list[list[float]] = field(default_factory=list)
    """The runs of each round."""

    @property
    def rounds(self) -> list[float]:
        """A burst's first run refills the caches and wakes the threads, so it does not count."""
        return [statistics.mean(burst[1:]) for burst in self.bursts]

    @property
    def latency(self) -> float:
        return statistics.median(self.rounds)


@dataclass
class Row:
    shape: str
    flops: int
    bytes_read: int
    peak_flops: float
    bandwidth: float
    engines: dict[str, Timing] = field(default_factory=dict)
    tolerance: float = TOLERANCE

    @property
    def is_quantised(self) -> bool:
        return self.tolerance != TOLERANCE

    @property
    def floor(self) -> tuple[float, str]:
        """The least time that the machine allows, and what sets it."""
        return max((self.flops / self.peak_flops, "FMA"), (self.bytes_read / self.bandwidth, "read"))

    def is_right(self, engine: str) -> bool:
        return self.engines[engine].error <= tolerance_of(engine, self.tolerance)

    def speed_up_over_best(self, engine: str, over: str) -> float | None:
        """ONNX Runtime counts with its transformer optimiser or without, whichever is faster."""
        peers = (BASELINE, OPTIMISED) if over == BASELINE else (over,)
        return min(filter(None, (self.speed_up(engine, peer) for peer in peers)), default=None)

    def speed_up(self, engine: str, over: str) -> float | None:
        """The median of the ratios within each round, which a drift in the machine's speed leaves alone."""
        if engine not in self.engines or over not in self.engines:
            return None
        pairs = zip(self.engines[over].rounds, self.engines[engine].rounds, strict=True)
        return statistics.median(theirs / ours for theirs, ours in pairs)


@dataclass
class Startup:
    """One engine's costs apart from warm runs."""

    load: float
    first_run: float
    peak_memory: int = 0


@dataclass
class Compilation:
    seconds: float
    file_size: int
    arena: int | None
    """The largest at any of the shapes."""


@dataclass
class Series:
    """One model at one thread count."""

    model: str
    threads: int
    compilation: Compilation | None
    engines: dict[str, Startup] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each engine that dropped out did so."""
