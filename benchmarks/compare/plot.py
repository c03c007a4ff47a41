"""The results as a picture: each engine's share of the floor, with a panel for each model and thread count."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from benchmarks.compare.engines import BASELINE, OPENVINO, VMX
from benchmarks.compare.results import Series

STYLES = {VMX: ("VMX", "#0072b2"), BASELINE: ("ONNX Runtime", "#e69f00"), OPENVINO: ("OpenVINO", "#999999")}


def draw_panel(axes: Axes, series: Series, engines: Sequence[str]) -> None:
    width = 0.8 / len(engines)
    for place, row in enumerate(series.rows):
        for index, engine in enumerate(engines):
            if engine not in row.engines:
                continue
            middle = place + (index - (len(engines) - 1) / 2) * width
            bar = axes.bar(middle, row.floor[0] / row.engines[engine].latency, width, color=STYLES[engine][1])
            if engine == VMX and (ratio := row.speed_up(VMX, BASELINE)):
                axes.bar_label(bar, [f"{ratio:.2f}x"], fontsize=8)
    axes.set_xticks(range(len(series.rows)), [row.shape for row in series.rows], fontsize=9)
    axes.set_title(f"{series.model}, {series.threads} thread{'s' * (series.threads > 1)}", fontsize=10)
    axes.set_ylim(0, max(1.05, axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)


def save_plot(results: Sequence[Series], path: Path) -> None:
    engines = [engine for engine in STYLES if any(engine in series.engines for series in results)]
    columns = len({series.threads for series in results})
    rows = len(results) // columns
    figure = Figure(figsize=(max(7, 5 * columns), 0.8 + 2.4 * rows), layout="constrained")
    for axes, series in zip(figure.subplots(rows, columns, squeeze=False).flat, results, strict=True):
        if engines:
            draw_panel(axes, series, engines)
    figure.suptitle("Share of the machine's floor (higher is faster). Labels: VMX over ONNX Runtime.", fontsize=11)
    legend = [Patch(label=STYLES[engine][0], color=STYLES[engine][1]) for engine in engines]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(STYLES), frameon=False)
    figure.savefig(path, dpi=110)
