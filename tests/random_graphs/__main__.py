"""Tries a range of seeds, and prints each graph that fails. The exit status is 1 if any does."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.cuda import standin
from tests.random_graphs.trial import try_seeds

BATCH = 50


def count_failures(seeds, target):
    """In processes of their own, so that a crash costs one seed."""
    context = multiprocessing.get_context("forkserver")
    progress, failures = context.Value("q"), context.Value("q")
    while seeds:
        process = context.Process(target=try_seeds, args=(seeds, target, progress, failures))
        progress.value = seeds[0]
        process.start()
        process.join()
        if process.exitcode:
            print(f"seed {progress.value}: the process ended with {process.exitcode}", flush=True)
            failures.value += 1
        seeds = range(progress.value + 1, seeds.stop)
    return failures.value


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.random_graphs", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--target", help="in place of one that the seed chooses")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    standin.install()
    multiprocessing.set_forkserver_preload(["tests.random_graphs.trial"])
    seeds = range(arguments.first, arguments.first + arguments.count)
    batches = [seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH)]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        failures = sum(pool.map(lambda batch: count_failures(batch, arguments.target), batches))
    print(f"{len(seeds) - failures} graphs passed, {failures} failed")
    return failures == 0


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
