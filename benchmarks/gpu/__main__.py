"""Repeats the CUDA tests on the card, races PyTorch, and times the CPU. The exit status is 1 after any failure."""

import argparse
import subprocess
import sys

from benchmarks.gpu import BUNDLE
from benchmarks.gpu.replay import replay

SECONDS_PER_MODEL = 170
PARTS = ("tests", "bert", "resnet", "decoder", "cpu")


def main() -> bool:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+")
    parser.add_argument("--under", default="", help="a command to run each test under, such as compute-sanitizer")
    parser.add_argument("--precision", choices=["fp32", "tf32", "f16", "bf16"], default="tf32")
    parser.add_argument("--rehearse", action="store_true", help="tiny models, with PyTorch on the CPU")
    arguments = parser.parse_args()
    all_passed = True
    for part in arguments.only or PARTS:
        if part == "tests":
            all_passed &= replay(arguments.under.split())
            continue
        module = ["benchmarks.gpu.cores"] if part == "cpu" else ["benchmarks.gpu.race", part, arguments.precision]
        command = [sys.executable, "-m", *module, *["tiny"] * arguments.rehearse]
        try:
            all_passed &= subprocess.run(command, cwd=BUNDLE, timeout=SECONDS_PER_MODEL).returncode == 0
        except subprocess.TimeoutExpired:
            print(f"{part} did not end within {SECONDS_PER_MODEL} s", flush=True)
            all_passed = False
    return all_passed


sys.exit(0 if main() else 1)
