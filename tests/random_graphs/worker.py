"""Tries seeds in child processes, so that a crash or a hang costs one seed."""

import multiprocessing
import resource
import signal
import time
from contextlib import suppress
from dataclasses import dataclass

from tests.random_graphs import trial
from tests.random_graphs.steps import generate


@dataclass(frozen=True)
class Outcome:
    seed: int
    failure: str | None
    cpu_seconds: float = 0
    nodes: int = 0
    refusals: int = 0


def try_seeds(seeds, target, seconds, pipe):
    """For each seed, sends None once its graph is built, and then its outcome."""
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))  # a step may propose a result of any size
    for seed in seeds:
        signal.alarm(seconds)  # with no handler, it ends the process even inside native code
        start = time.process_time()
        graph, outputs = generate(seed)
        pipe.send(None)
        failure = trial.report_on(graph, outputs, trial.setting_for(seed, graph, target))
        signal.alarm(0)
        pipe.send(Outcome(seed, failure, time.process_time() - start, len(graph.nodes), graph.refusals))


def outcomes_of(seeds, target, seconds, work=try_seeds):
    """Yields one for each seed, in order."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    seeds = list(seeds)
    while seeds:
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=work, args=(seeds, target, seconds, sender), daemon=True)
        process.start()
        sender.close()
        is_built = False
        with receiver, suppress(EOFError):
            while seeds:
                outcome = receiver.recv()
                is_built = outcome is None
                if outcome:
                    seeds.pop(0)
                    yield outcome
        process.join()
        if seeds:
            is_late = process.exitcode == -signal.SIGALRM
            end = f"it took over {seconds} s" if is_late else f"the process ended with {process.exitcode}"
            yield Outcome(seeds.pop(0), f"{end}, {'in the trial' if is_built else 'before VMX was called'}")
