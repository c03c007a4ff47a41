"""Races VMX against ONNX Runtime on the zoo. The exit status is 1 if VMX refuses a model or is wrong."""

import argparse
import statistics
import subprocess
import sys

import numpy as np

import vmx
from benchmarks.catalogue.sources import CACHE, ROOT, export_python
from benchmarks.compare.tables import markdown
from benchmarks.duel import Duel

FOLDER = CACHE / "zoo"
EXPORTERS = ("torchscript", "dynamo")
RATIO_CAP = 3
TOLERANCE = 1e-4


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo", description=__doc__)
    parser.add_argument("names", nargs="*", help="architectures (default: all)")
    parser.add_argument("--exporter", choices=EXPORTERS, help="default: both")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="for each model (default: 1)")
    parser.add_argument("--cached", action="store_true", help="export nothing, and take the models that are there")
    parser.add_argument("--brief", action="store_true", help="print only the summary")
    return parser.parse_args()


def main() -> bool:
    arguments = parse_arguments()
    FOLDER.mkdir(parents=True, exist_ok=True)
    exporters = [arguments.exporter] if arguments.exporter else EXPORTERS
    for exporter in () if arguments.cached else exporters:
        command = [export_python(), "-m", "benchmarks.export.zoo", FOLDER, exporter, *arguments.names]
        subprocess.run(command, cwd=ROOT, check=True)

    ratios, loads, is_right = {}, [], True
    log = sys.stderr if arguments.brief else sys.stdout
    print(f"{'model':32} {'VMX ms':>8} {'ratio':>7} {'error':>8} {'CPU s to load':>14} {'peer':>6}", file=log)
    for path in sorted(FOLDER.glob("*.onnx")):
        name, exporter = path.stem.split(".")
        if exporter not in exporters or (arguments.names and name not in arguments.names):
            continue
        try:
            duel = Duel(path.read_bytes(), arguments.threads)
            result = duel.race(dict(np.load(path.with_suffix(".npz"))), arguments.seconds)
        except vmx.Error as error:
            print(f"{path.stem:32} {error}")
            is_right = False
            continue
        is_right &= result.error <= TOLERANCE
        ratios[path.stem] = result.ratio
        loads.append(duel.load_seconds)
        print(
            f"{path.stem:32} {result.seconds * 1e3:8.2f} {result.ratio:6.2f}x {result.error:8.0e}",
            f"{duel.load_seconds:14.2f} {duel.peer_load_seconds:6.2f}",
            file=log,
            flush=True,
        )
    if ratios:
        mean = statistics.geometric_mean(min(ratio, RATIO_CAP) for ratio in ratios.values())
        worst = ", ".join(f"{name} {ratios[name]:.2f}x" for name in sorted(ratios, key=ratios.__getitem__)[:3])
        line = {"models": str(len(ratios)), "over ONNX Runtime": f"{mean:.2f}x", "worst": worst}
        print(markdown([line | {"median CPU s to compile": f"{statistics.median(loads):.2f}"}]))
    return is_right


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
