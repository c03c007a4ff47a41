"""Tries a range of seeds, and prints each graph that fails. The exit status is 1 if any does."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.cuda import standin
from tests.random_graphs.steps import FAMILIES, family_of
from tests.random_graphs.worker import outcomes_of

LARGEST_BATCH = 500
"""Of seeds for one process, whose start takes as long as a few of them."""


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.random_graphs", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--family", choices=[each.name for each in FAMILIES], help="only its seeds in the range")
    parser.add_argument("--target", help="in place of one that the seed chooses")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="worker processes")
    parser.add_argument("--seconds", type=int, default=120, help="the time limit of each seed")
    return parser.parse_args()


def print_summary(outcomes):
    print(f"{'family':10} {'graphs':>7} {'failed':>7} {'CPU ms each':>12} {'nodes':>8} {'refused by ONNX Runtime':>24}")
    groups = {family.name: [each for each in outcomes if family_of(each.seed) is family] for family in FAMILIES}
    for name, group in (groups | {"all": outcomes}).items():
        if group:
            failed = sum(each.failure is not None for each in group)
            milliseconds = 1000 * sum(each.cpu_seconds for each in group) / len(group)
            nodes, refusals = sum(each.nodes for each in group), sum(each.refusals for each in group)
            print(f"{name:10} {len(group):7} {failed:7} {milliseconds:12.0f} {nodes:8} {refusals:24}")


def main():
    arguments = parse_arguments()
    standin.install()
    seeds = range(arguments.first, arguments.first + arguments.count)
    seeds = [seed for seed in seeds if arguments.family in (None, family_of(seed).name)]
    size = min(len(seeds) // arguments.jobs + 1, LARGEST_BATCH)

    def try_batch(start):
        outcomes = []
        for outcome in outcomes_of(seeds[start : start + size], arguments.target, arguments.seconds):
            if outcome.failure:
                print(f"seed {outcome.seed} ({family_of(outcome.seed).name}), {outcome.failure}", flush=True)
            outcomes.append(outcome)
        return outcomes

    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = [outcome for batch in pool.map(try_batch, range(0, len(seeds), size)) for outcome in batch]
    print_summary(outcomes)
    return not any(outcome.failure for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
