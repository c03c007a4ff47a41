"""Runs ONNX's backend node tests. The exit status is 1 after an outcome that known_misses.txt does not foretell."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from ..cuda import standin
from .cases import load_cases
from .runner import Outcome, run_cases, surprises_in
from .table import write_table


def run(cases, engine, symbolic, width):
    """Prints each failure of VMX's that matters, and then the counts."""
    results = {}
    sizes = "symbolic" if symbolic else "static"
    for case, result in run_cases(cases, engine, symbolic):
        results[case.name] = result
        is_fault = result.outcome in (Outcome.WRONG, Outcome.CRASHED)
        if engine != "onnxruntime" and (is_fault or (result.outcome == Outcome.REFUSED and not case.out_of_scope)):
            print(f"{result.outcome} {case.name} ({sizes}): {' '.join(result.detail.split())[:width]}", flush=True)
    counts = ", ".join(f"{n} {outcome}" for outcome, n in Counter(each.outcome for each in results.values()).items())
    in_scope = [results[case.name].outcome == Outcome.PASSED for case in cases if not case.out_of_scope]
    print(f"{engine}, {sizes} sizes: {counts}; in scope {sum(in_scope)} of {len(in_scope)} passed", flush=True)
    return results


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.onnx_suite", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="NAME_PART", help="run only the tests whose names hold one of these"
    )
    parser.add_argument("--symbolic", action="store_true", help="make every size of every input symbolic")
    parser.add_argument(
        "--cuda", action="store_true", help="run on CUDA, through the stand-in unless VMX_TEST_GPU is set"
    )
    parser.add_argument("--arm", action="store_true", help="run under qemu, after scripts/test-aarch64")
    parser.add_argument("--verbose", action="store_true", help="print whole messages")
    parser.add_argument(
        "--table",
        action="store_true",
        help="run all tests, static, symbolic and on ONNX Runtime, and write the table in docs/operators.md",
    )
    arguments = parser.parse_args()
    if arguments.table and (arguments.parts or arguments.symbolic or arguments.cuda or arguments.arm):
        parser.error("--table runs everything, and takes no choice of tests")
    cases = [case for case in load_cases() if any(part in case.name for part in arguments.parts or [""])]
    if not cases:
        parser.error("no test has such a name")

    standin.install()
    width = None if arguments.verbose else 240
    if arguments.table:
        settings = [("vmx", False), ("vmx", True), ("onnxruntime", False)]
        with ThreadPoolExecutor() as pool:
            *runs, theirs = pool.map(lambda setting: run(cases, *setting, width), settings)
        write_table(cases, *runs, theirs)
    else:
        runs = [run(cases, "cuda" if arguments.cuda else "arm" if arguments.arm else "vmx", arguments.symbolic, width)]
    return any(surprises_in((case, results[case.name]) for case in cases) for results in runs)


if __name__ == "__main__":
    sys.exit(main())
