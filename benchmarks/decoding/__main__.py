"""Times language models beside ONNX Runtime, llama.cpp and the memory's bandwidth.

The exit status is 1 if VMX and ONNX Runtime disagree on a model that neither rounds.
"""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.catalogue import MODELS
from benchmarks.compare import tools
from benchmarks.compare.measure import confined_to
from benchmarks.compare.reference import mean_error
from benchmarks.compare.tables import Line, by_threads, markdown, milliseconds
from benchmarks.compare.worker import Worker
from benchmarks.decoding import engines, fused, llama
from benchmarks.decoding.checkpoints import HEAD_SIZE, LLAMA, SMOLLM2, Checkpoint

CONTEXTS = (128, 1024)
PROMPTS = (128, 512)
ROWS = (2, 4, 8)
STEPS_IN_TURN = 5
PEERS = ("ONNX Runtime", "llama.cpp")
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Case:
    checkpoint: Checkpoint
    onnx: Callable[[], Path]
    flags: tuple[str, ...]
    peer_onnx: Callable[[Checkpoint], Path]
    llama_format: str
    reads_whole_file: bool = True


BF16 = ("--precision", "bf16")
CASES = {
    "smollm2-fp32": Case(SMOLLM2, MODELS["smollm2-fp32"].path, (), fused.exact, "F32"),
    "smollm2": Case(SMOLLM2, MODELS["smollm2"].path, (), fused.exact, "BF16"),
    "smollm2-bf16": Case(SMOLLM2, MODELS["smollm2"].path, BF16, fused.exact, "BF16"),
    "smollm2-int4": Case(SMOLLM2, MODELS["smollm2-int4"].path, (), fused.in_blocks, "Q4_0", reads_whole_file=False),
    "llama-bf16": Case(LLAMA, lambda: fused.exact(LLAMA), BF16, fused.exact, "BF16"),
    "llama-int4": Case(LLAMA, lambda: fused.exact(LLAMA), ("--weights", "int4"), fused.in_blocks, "Q4_K_M"),
}


def compared(work: str, turns: Sequence[Sequence[float]]) -> Line:
    """From each round's times of VMX and the peers."""
    line = {"work": work, "ms": milliseconds(statistics.median(turn[0] for turn in turns))}
    for place, peer in enumerate(PEERS, 1):
        line[f"over {peer}"] = f"{statistics.median(turn[place] / turn[0] for turn in turns):.2f}x"
    return line


def race(case: Case, executable: Path, threads: int, rounds: int) -> Iterator[Line]:
    checkpoint = case.checkpoint
    weights = json.loads(tools.call("vm-dump", executable, "--json"))["weights"]["bytes"]
    paths = (executable, case.peer_onnx(checkpoint), llama.file_of(checkpoint, case.llama_format))
    with confined_to(threads), ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker())) for _ in paths]
        makers: tuple[Callable[[Checkpoint, Path, int], engines.Decoder], ...] = (
            engines.VmxDecoder,
            engines.SharedCacheDecoder,
            llama.LlamaDecoder,
        )
        for worker, make, path in zip(workers, makers, paths, strict=True):
            worker.call(engines.start, make, checkpoint, path, threads)
        for context in CONTEXTS:
            logits = [worker.call(engines.prefill, context - rounds * STEPS_IN_TURN // 2)[1] for worker in workers]
            if case is CASES["smollm2"] and mean_error(logits[:1], logits[1:2]) > TOLERANCE:
                sys.exit("VMX and ONNX Runtime disagree")
            read = weights + 8 * checkpoint.layers * checkpoint.cache_heads * context * HEAD_SIZE
            turns, shares = [], []
            for _ in range(rounds):
                turns.append([worker.call(engines.decode, STEPS_IN_TURN) for worker in workers])
                shares.append(read / tools.read_bandwidth.__wrapped__(threads, read // 10**6) / turns[-1][0])
            floor = {"share of floor": f"{statistics.median(shares):.0%}"} if case.reads_whole_file else {}
            yield compared(f"decode at {context}", turns) | floor
        for prompt in PROMPTS:
            turns = [[worker.call(engines.prefill, prompt)[0] for worker in workers] for _ in range(rounds)]
            yield compared(f"prefill of {prompt}", turns)


def cost_of_rows(case: Case, executable: Path, threads: int, rounds: int) -> Line:
    """Steps of several tokens of one sequence, and of one token of several sequences, over a step of one token."""
    steps = {f"{rows} tokens": (rows, 1) for rows in ROWS} | {f"batch of {rows}": (1, rows) for rows in ROWS}
    ratios: dict[str, list[float]] = {name: [] for name in steps}
    with confined_to(threads), closing(Worker()) as worker:
        for batch in (1, *ROWS):
            worker.call(engines.start, engines.VmxDecoder, case.checkpoint, executable, threads, batch)
            worker.call(engines.prefill, CONTEXTS[0] // 2, batch)
        for _ in range(rounds):
            worker.call(engines.prefill, CONTEXTS[0] // 2)
            for name, (new, batch) in steps.items():
                one = worker.call(engines.decode, 3)
                ratios[name].append(worker.call(engines.decode, 3, new, batch) / one)
    return {name: f"{statistics.median(each):.2f}" for name, each in ratios.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decoding", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", action="store_true", help="in place of the race, what steps of several rows cost")
    arguments = parser.parse_args()
    lines = []
    for name in arguments.models:
        case = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            tools.compile_model(case.onnx(), executable := Path(folder, "model.vmx"), *case.flags)
            runs = [(case, executable, threads, arguments.rounds) for threads in arguments.threads]
            tables = [[cost_of_rows(*run)] if arguments.rows else list(race(*run)) for run in runs]
        lines += [{"model": name} | by_threads(alike) for alike in zip(*tables, strict=True)]
    print(markdown(lines))


if __name__ == "__main__":
    main()
