"""Compares VMX with ONNX Runtime and OpenVINO on real models, and checks the outputs in the same run.

The exit status is 1 if VMX fails on a model or its outputs are wrong. docs/benchmarks.md explains the tables.
"""

import argparse
import dataclasses
import json
import re
import sys
from collections.abc import Callable, Collection, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

from benchmarks.catalogue import MODELS
from benchmarks.catalogue.model import Model, format_shape, parse_shape
from benchmarks.catalogue.sources import ROOT
from benchmarks.catalogue.text import ENCODERS
from benchmarks.compare import tools
from benchmarks.compare.check import check
from benchmarks.compare.digest import digest
from benchmarks.compare.engines import BASELINE, ENGINES, FIXED, OPENVINO, USUAL_ENGINES, VMX
from benchmarks.compare.measure import measure, vmx_is_right
from benchmarks.compare.plot import save_plot
from benchmarks.compare.results import Series
from benchmarks.compare.tables import report

Item = TypeVar("Item")


def list_of(parse: Callable[[str], Item]) -> Callable[[str], list[Item]]:
    def comma_separated_list(text: str) -> list[Item]:
        return list(dict.fromkeys(map(parse, text.split(","))))

    return comma_separated_list


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise argparse.ArgumentTypeError(f"'{text}' is not one of {', '.join(choices)}")
        return text

    return parse


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_arguments() -> tuple[list[Model], argparse.Namespace]:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    option = parser.add_argument
    option(
        "--models",
        type=list_of(one_of([*MODELS, "all"])),
        help=f"'all', or some of {', '.join(MODELS)} (default: the first three; with --check, all)",
    )
    option(
        "--engines",
        type=list_of(one_of([*ENGINES, "all"])),
        help=f"'all', or some of {', '.join(ENGINES)} (default: the first five; with --check, vmx)",
    )
    option("--threads", type=list_of(positive), default=[1, 2], help="thread counts (default: 1,2)")
    option("--shapes", type=list_of(parse_shape), help="such as 1x8,8x77, in place of each model's own")
    option("--rounds", type=positive, default=11, help="bursts for each engine at each shape (default: 11)")
    option("--brief", action="store_true", help="print a line for each model, as the manual has it")
    option("--check", action="store_true", help="only compare outputs with ONNX Runtime's, at the largest thread count")
    option(
        "--output",
        type=Path,
        default=ROOT / "build/benchmark",
        help="folder for results.md, .json and .png (default: build/benchmark)",
    )
    arguments = parser.parse_args()

    arguments.engines = arguments.engines or ([VMX] if arguments.check else USUAL_ENGINES)
    if "all" in arguments.engines:
        arguments.engines = [engine for engine in ENGINES if engine != FIXED]
    names = arguments.models or (["all"] if arguments.check else [model.name for model in ENCODERS])
    models = [MODELS[name] for name in (MODELS if "all" in names else names)]
    for model in models:
        for shape in arguments.shapes or ():
            if len(shape) != len(model.axes):
                parser.error(f"a shape of {model.name} is {' x '.join(model.axes)}, not {format_shape(shape)}")
    return models, arguments


def describe_setting(arguments: argparse.Namespace) -> dict[str, str]:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peaks = (f"{tools.peak_flops(threads) / 1e9:.0f} GFLOP/s on {threads}" for threads in arguments.threads)
    peers = [peer for peer in (BASELINE, OPENVINO) if peer in arguments.engines]
    setting = {"processor": f"{processor[0]}, {len(processor)} CPUs", "FMA peak": ", ".join(peaks)}
    return setting | {peer: version(peer) for peer in peers} | {"rounds": str(arguments.rounds)}


def publish(results: Sequence[Series], setting: dict[str, str], folder: Path, is_brief: bool) -> None:
    text = "; ".join(f"{name}: {value}" for name, value in setting.items()) + f"\n\n{report(results)}\n"
    print(digest(results) if is_brief else text)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.md").write_text(text)
    record = {"setting": setting, "series": [dataclasses.asdict(series) for series in results]}
    (folder / "results.json").write_text(json.dumps(record, indent=1))
    save_plot(results, folder / "results.png")
    print(f"Wrote results.md, results.json and results.png to {folder}", file=sys.stderr)


def main() -> bool:
    models, arguments = parse_arguments()
    if arguments.check:
        verdicts = [
            check(
                model, arguments.shapes or (model.first_shape, *model.shapes), arguments.engines, max(arguments.threads)
            )
            for model in models
        ]
        return all(verdicts)
    for model in models:
        model.path()  # no export may fall between two measurements
    results: list[Series] = []
    for model in models:
        print(f"Measuring {model.name}", file=sys.stderr)
        shapes = arguments.shapes or model.shapes
        results += measure(model, shapes, arguments.engines, arguments.threads, arguments.rounds)
    publish(results, describe_setting(arguments), arguments.output, arguments.brief)
    return all(map(vmx_is_right, results))


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
