"""Times language models in a loop that feeds the cache back, against ONNX Runtime and the memory's bandwidth.

The exit status is 1 if the two choose different tokens on a model that is not quantised.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks import llama
from benchmarks.catalogue import MODELS
from benchmarks.catalogue.model import Model
from benchmarks.compare import tools
from benchmarks.compare.engines import BASELINE, VMX
from benchmarks.compare.measure import confined_to
from benchmarks.compare.tables import Line, markdown, megabytes, milliseconds
from benchmarks.compare.worker import Session, Worker

CONTEXTS = (128, 1024, 2048)
PROMPTS = (33, 128, 512)
TOKENS_PER_TURN = 5
LONG_RUN = 2000


def decode(session: Session, tokens: int) -> tuple[float, list[int]]:
    """Goes on greedily from the session's inputs. Gives the mean time of all steps but the first, and the tokens."""
    times, chosen = [], []
    names = [name for name in session.feeds if name.startswith("past")]
    for _ in range(tokens):
        start = time.perf_counter()
        logits, *present = session.run(session.feeds)
        chosen.append(int(logits[0, -1].argmax()))
        length = present[0].shape[2]
        session.feeds = dict(zip(names, present, strict=True)) | {
            "input_ids": np.array([chosen[-1:]]),
            "attention_mask": np.ones((1, length + 1), np.int64),
            "position_ids": np.array([[length]]),
        }
        times.append(time.perf_counter() - start)
    return statistics.mean(times[1:]), chosen


def compared(times: list[list[float]]) -> Line:
    """From each round's times of VMX and the baseline."""
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    ratio = statistics.median(baseline / vmx for vmx, baseline in times)
    return {"vmx ms": milliseconds(ours), "onnxruntime ms": milliseconds(theirs), "over onnxruntime": f"{ratio:.2f}x"}


def race(model: Model, executable: Path, threads: int, rounds: int, longest: int) -> Iterator[Line]:
    weights = json.loads(tools.call("vm-dump", executable, "--json"))["weights"]["bytes"]
    with confined_to(threads), ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker())) for _ in range(2)]
        workers[0].call(Session.load, VMX, executable, threads)
        workers[1].call(Session.load, BASELINE, model.path(), threads)
        for context in CONTEXTS:
            # The rounds lie around the context's length, or end at the model's limit.
            steps = (rounds + 1) * TOKENS_PER_TURN
            if context > longest:
                continue
            feeds = model.inputs((1, 1, min(context - steps // 2, longest - steps)))
            for worker in workers:
                worker.call(Session.first_run, feeds)
            turns = [[worker.call(decode, TOKENS_PER_TURN) for worker in workers] for _ in range(rounds + 1)]
            times = [[seconds for seconds, _ in turn] for turn in turns[1:]]
            line = {"work": f"decode at {context}"} | compared(times)
            if model.unquantised is None:
                read = weights + sum(array.nbytes for array in feeds.values())
                floor = read / tools.read_bandwidth(threads, read // 10**6)
                line["share of floor"] = f"{floor / statistics.median(ours for ours, _ in times):.0%}"
                line["tokens"] = "same" if all(ours == theirs for (_, ours), (_, theirs) in turns) else "DIFFERENT"
            yield line
        for prompt in PROMPTS:
            for worker in workers:
                worker.call(Session.first_run, model.inputs((1, prompt, 0)))
            times = [[statistics.mean(worker.call(Session.burst)[1:]) for worker in workers] for _ in range(rounds)]
            yield {"work": f"prefill of {prompt}"} | compared(times)


def memory_line(model: Model, executable: Path, tokens: int) -> Line:
    with closing(Worker()) as worker:
        worker.call(Session.load, VMX, executable, 0)
        worker.call(Session.first_run, model.inputs((1, 1, 0)))
        worker.call(decode, tokens)
        peak = worker.call(Session.peak_memory)
    last = model.inputs((1, 1, tokens))
    cache = sum(array.nbytes for array in last.values())
    bound = executable.stat().st_size + (tools.arena_bytes(executable, last) or 0) + 2 * cache
    return {
        "model": model.name,
        "tokens": str(tokens),
        "peak MB": megabytes(peak),
        "file + arena + 2 caches": megabytes(bound),
    }


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decoding", description=__doc__)
    decoders = [name for name, model in MODELS.items() if "position_ids" in model.inputs(model.first_shape)]
    parser.add_argument("--models", nargs="+", choices=decoders, default=decoders)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--memory", action="store_true", help=f"also the peak memory over {LONG_RUN} tokens")
    parser.add_argument("--llama", type=Path, metavar="FOLDER", help="also llama.cpp, whose commands lie there")
    arguments = parser.parse_args()
    lines, memory = [], []
    for model in (MODELS[name] for name in arguments.models):
        with tempfile.TemporaryDirectory() as folder:
            tools.compile_model(model.path(), executable := Path(folder, "model.vmx"))
            longest = model.positions or sys.maxsize
            for threads in arguments.threads:
                peer = llama.times(arguments.llama, model.name, threads, CONTEXTS, PROMPTS) if arguments.llama else {}
                for line in race(model, executable, threads, arguments.rounds, longest):
                    other = {"llama.cpp ms": milliseconds(peer[line["work"]])} if peer else {}
                    lines.append({"model": model.name, "threads": str(threads)} | line | other)
            if arguments.memory:
                memory.append(memory_line(model, executable, min(LONG_RUN, longest - 1)))
    print("\n\n".join(markdown(table) for table in (lines, memory) if table))
    return all(line.get("tokens") != "DIFFERENT" for line in lines)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
