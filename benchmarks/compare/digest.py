"""The results as the manual shows them: a line for each model."""

import statistics
from collections.abc import Iterator, Sequence

from benchmarks.compare.engines import BASELINE, CONTROL, OPENVINO, OPENVINO_DEFAULT, ROUNDED, VMX
from benchmarks.compare.results import Row, Series
from benchmarks.compare.tables import Line, by_threads, markdown, megabytes, milliseconds

EXACT = {
    "over ONNX Runtime": (VMX, BASELINE),
    "over OpenVINO in f32": (VMX, OPENVINO),
    "over OpenVINO's default": (VMX, OPENVINO_DEFAULT),
}
ROUNDING = {"over OpenVINO's default": (ROUNDED, OPENVINO_DEFAULT), "over ONNX Runtime": (ROUNDED, BASELINE)}


def speed_line(name: str, results: Sequence[Series], columns: dict[str, tuple[str, str]]) -> Line:
    line = {"model": name}
    for heading, (engine, over) in columns.items():
        ratios: dict[int, list[float]] = {}
        for series in results:
            for ratio in filter(None, (row.speed_up_over_best(engine, over) for row in series.rows)):
                ratios.setdefault(series.threads, []).append(ratio)
        if ratios:
            means = " / ".join(f"{statistics.geometric_mean(each):.2f}x" for each in ratios.values())
            line[heading] = f"{means} ({min(map(min, ratios.values())):.2f}x)"
    return line


def share_of_floor(results: Sequence[Series]) -> Line:
    shares = [[row.floor[0] / row.engines[VMX].latency for row in series.rows if row.flops] for series in results]
    lines = [{"share of floor": f"{statistics.geometric_mean(each):.0%}"} for each in shares if each]
    return by_threads(lines) if lines else {}


def errors(rows: Sequence[Row]) -> Line:
    columns = {"error": ROUNDED, "OpenVINO's error": OPENVINO_DEFAULT}
    return {
        heading: f"{statistics.mean(row.engines[engine].error for row in rows):.4f}"
        for heading, engine in columns.items()
        if engine in rows[0].engines
    }


def cost_line(series: Series) -> Line:
    assert series.compilation is not None
    line = {"model": series.model, "compile s": f"{series.compilation.seconds:.1f}"}
    line["load of the `.vmx`, ms"] = milliseconds(series.engines[VMX].load)
    for engine, heading in ((VMX, "peak MB"), (BASELINE, "ONNX Runtime's"), (OPENVINO, "OpenVINO's")):
        if engine in series.engines:
            line[heading] = megabytes(series.engines[engine].peak_memory)
    return line


def sections(results: Sequence[Series]) -> Iterator[str]:
    models = {each.model: [series for series in results if series.model == each.model] for each in results}
    rows = [row for series in results for row in series.rows]
    lines = [speed_line(name, each, EXACT) | share_of_floor(each) for name, each in models.items()]
    yield markdown([*lines, speed_line("**all**", results, EXACT)])
    if control := list(filter(None, (row.speed_up(CONTROL, BASELINE) for row in rows))):
        yield f"The control ranges from {min(control):.2f}x to {max(control):.2f}x."
    if ROUNDED in results[0].engines:
        yield "With `--precision bf16`:"
        lines = [speed_line(name, each, ROUNDING) | errors(each[0].rows) for name, each in models.items()]
        yield markdown([*lines, speed_line("**all**", results, ROUNDING)])
    yield markdown([cost_line(each[-1]) for each in models.values()])


def digest(results: Sequence[Series]) -> str:
    return "\n\n".join(sections(results))
