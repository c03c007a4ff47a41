"""The results as Markdown."""

import statistics
from collections.abc import Sequence

from benchmarks.compare.engines import (
    BASELINE,
    CONTROL,
    FIXED,
    OPENVINO,
    OPENVINO_DEFAULT,
    OPTIMISED,
    ROUNDED,
    ROUNDING_ENGINES,
    VMX,
)
from benchmarks.compare.results import Row, Series

MEMORY_ALLOWANCE = 20e6
RATIOS = {(VMX, peer): f"over {peer}" for peer in (BASELINE, OPTIMISED, OPENVINO, OPENVINO_DEFAULT, FIXED)}
RATIOS |= {(ROUNDED, peer): f"bf16 over {peer}" for peer in (BASELINE, OPENVINO_DEFAULT)}
RATIOS |= {(CONTROL, BASELINE): "control"}

Line = dict[str, str]
"""Cells by heading. A column that no line fills is left out."""


def markdown(lines: Sequence[Line]) -> str:
    headings = list(dict.fromkeys(heading for line in sorted(lines, key=len, reverse=True) for heading in line))
    grid = [headings, *([line.get(heading, "-") for heading in headings] for line in lines)]
    widths = [max(3, *map(len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * (width - 1) + ":" for width in widths])
    return "\n".join("| " + " | ".join(map(str.rjust, cells, widths)) + " |" for cells in grid)


def by_threads(lines: Sequence[Line]) -> Line:
    """One line of those for several thread counts. A figure becomes "A / B", and a name stands once."""
    cells = {heading: [line[heading] for line in lines] for heading in lines[0]}
    return {heading: " / ".join(each) if each[0][0].isdigit() else each[0] for heading, each in cells.items()}


def milliseconds(seconds: float) -> str:
    value = 1000 * seconds
    return f"{value:.{3 if value < 1 else 2 if value < 100 else 0}f}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.0f}"


def label(series: Series) -> Line:
    return {"model": series.model, "threads": str(series.threads)}


def latency_line(series: Series, row: Row) -> Line:
    line = label(series) | {"shape": row.shape}
    timings = {engine: timing for engine, timing in row.engines.items() if engine != CONTROL}
    for engine, timing in timings.items():
        line[f"{engine} ms"] = milliseconds(timing.latency) + ("" if row.is_right(engine) else " WRONG")
    for engine, over in RATIOS:
        if ratio := row.speed_up(engine, over):
            line[RATIOS[engine, over]] = f"{ratio:.2f}x"
    if row.flops:
        floor, line["floor"] = row.floor
        line["share of floor"] = " ".join(f"{floor / timing.latency:4.0%}" for timing in timings.values())
    line["new shape"] = " ".join(f"{timing.new_shape / timing.latency:.2f}" for timing in timings.values())
    if row.is_quantised:
        line["error against fp32"] = " ".join(f"{timing.error:.4f}" for timing in timings.values())
    elif VMX in timings:
        line["error"] = f"{timings[VMX].error:.0e}"
    return line | {
        f"{engine} error": f"{timings[engine].error:.4f}" for engine in ROUNDING_ENGINES if engine in timings
    }


def summary_lines(results: Sequence[Series]) -> list[Line]:
    lines = []
    for threads in dict.fromkeys(series.threads for series in results):
        rows = [row for series in results if series.threads == threads for row in series.rows]
        for engine, over in RATIOS:
            if ratios := [ratio for row in rows if (ratio := row.speed_up(engine, over))]:
                figures = {
                    "geometric mean": statistics.geometric_mean(ratios),
                    "lowest": min(ratios),
                    "highest": max(ratios),
                }
                heading = {"speed of": f"{engine} over {over}", "threads": str(threads), "rows": str(len(ratios))}
                lines.append(heading | {name: f"{figure:.2f}x" for name, figure in figures.items()})
    return lines


def model_line(series: Series) -> Line:
    """Geometric means over the shapes."""
    line = label(series)
    for engine, over in RATIOS:
        if ratios := [ratio for row in series.rows if (ratio := row.speed_up(engine, over))]:
            line[RATIOS[engine, over]] = f"{statistics.geometric_mean(ratios):.2f}x"
    if shares := [row.floor[0] / row.engines[VMX].latency for row in series.rows if row.flops and VMX in row.engines]:
        line["share of floor"] = f"{statistics.geometric_mean(shares):.0%}"
    return line


def startup_lines(series: Series) -> list[Line]:
    lines = []
    baseline = series.engines.get(BASELINE)
    for engine, startup in series.engines.items():
        if engine == CONTROL:
            continue
        line = label(series) | {
            "engine": engine,
            "load ms": milliseconds(startup.load),
            "first run ms": milliseconds(startup.first_run),
            "peak MB": megabytes(startup.peak_memory),
        }
        if engine == VMX and (compiled := series.compilation):
            if compiled.arena is not None:
                line["file + arena + 20 MB"] = megabytes(compiled.file_size + compiled.arena + MEMORY_ALLOWANCE)
            line["compile s"] = f"{compiled.seconds:.2f}"
            if baseline:
                line["compile / ORT load"] = f"{compiled.seconds / baseline.load:.1f}x"
                line["ORT load / load"] = f"{baseline.load / startup.load:.0f}x"
        lines.append(line)
    return lines


def report(results: Sequence[Series]) -> str:
    tables = [
        [latency_line(series, row) for series in results for row in series.rows if row.engines],
        list(map(model_line, results)),
        summary_lines(results),
        [line for series in results for line in startup_lines(series)],
    ]
    failures = dict.fromkeys(
        f"{engine} failed on {series.model}: {' '.join(message.split())[:400]}"
        for series in results
        for engine, message in series.failures.items()
    )
    return "\n\n".join([*(markdown(lines) for lines in tables if lines), *failures])
