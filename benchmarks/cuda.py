"""Counts the registers and the main loop's instructions of CUDA kernels, as ptxas assembles them. It times nothing."""

import argparse
import importlib.metadata
import json
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import onnx.parser

from benchmarks.compare import tools
from benchmarks.compare.tables import Line, markdown

# Of one multiprocessor of an H100. Each block also takes 1 KiB of shared memory for the driver.
REGISTERS, SHARED_BYTES, THREADS = 65536, 228 << 10, 2048
KINDS = {
    "tensor": ("HMMA", "IMMA"),
    "memory": ("LDSM", "LDS", "STS", "LDG", "LDGSTS", "STG"),
    "float": ("FADD", "FMUL", "FFMA", "FMNMX", "FSETP", "FSEL", "MUFU", "F2FP", "HADD2", "HFMA2"),
}

DENSE = "(float[m, 768] x) => (float[] y) { a = MatMul(x, w) y = Gelu(a) }"
CONV = (
    "(float[n, h, v, 128] x) => (float[] y) { t = Transpose<perm=[0, 3, 1, 2]>(x) y = Conv<pads=[1, 1, 1, 1]>(t, w) }"
)
BYTES = "(uint8[m, 768] x) => (int32[] y) { y = MatMulInteger(x, w) }"
HEADS = """(float[b, 8, q, {0}] x, float[b, 8, k, {0}] keys, float[b, 8, k, {0}] values) => (float[] y) {{
    y = Attention<is_causal=1>(x, keys, values) }}"""


@dataclass(frozen=True)
class Case:
    graph: str
    kernel: str
    weights: tuple[int, ...] = ()
    flags: tuple[str, ...] = ()


CASES = {
    "matmul and GELU, tf32": Case(DENSE, "matmul_large", (768, 3072)),
    "the same, small tile": Case(DENSE, "matmul_small", (768, 3072)),
    "the same, f16": Case(DENSE, "matmul_large", (768, 3072), ("--precision", "f16")),
    "the same, int8 weights": Case(DENSE, "matmul_large", (768, 3072), ("--weights", "int8")),
    "matmul of bytes": Case(BYTES, "matmul_large", (768, 3072)),
    "3x3 convolution, tf32": Case(CONV, "conv_large", (128, 128, 3, 3)),
    "the same, 64 features": Case(CONV, "conv_large", (64, 128, 3, 3)),
    "causal attention, heads of 64, tf32": Case(HEADS.format(64), "attention_flash"),
    "heads of 128, f16": Case(HEADS.format(128), "attention_flash", (), ("--precision", "f16")),
    "heads of 256, tf32": Case(HEADS.format(256), "attention_flash"),
}


@dataclass(frozen=True)
class Counts:
    registers: int
    spilled_bytes: int
    blocks: int
    loop: Counter[str]

    def of_kind(self, kind: str) -> int:
        return sum(self.loop[name] for name in KINDS[kind])

    @property
    def for_32_products(self) -> float:
        return 32 * self.loop.total() / self.of_kind("tensor")


def nvdisasm() -> str:
    files = importlib.metadata.files("nvidia-cuda-nvdisasm") or []
    return str(next(file for file in files if file.name == "nvdisasm").locate())


def main_loop(listing: str) -> Counter[str]:
    """All instructions, taken or not, of the shortest loop that has the most tensor-core ones."""
    names: list[str] = []
    labels: dict[str, int] = {}
    loops = [Counter[str]()]
    for label, name, operands in re.findall(r"^(\.L_\w+):|\*/\s+(?:@\S+ )?([A-Z]\w*)(.*);", listing, re.MULTILINE):
        if label:
            labels[label] = len(names)
            continue
        names.append(name)
        if name == "BRA" and (target := re.findall(r"\.L_\w+", operands)[0]) in labels:
            loops.append(Counter(names[labels[target] :]))
    return max(loops, key=lambda loop: (sum(loop[name] for name in KINDS["tensor"]), -loop.total()))


def counts_of(source: Path, flags: tuple[str, ...] = (), card: str = "sm_90") -> dict[str, Counts]:
    """For each kernel of the model that uses the tensor cores."""
    counts = {}
    with tempfile.TemporaryDirectory() as folder:
        tools.call("vm-compile", source, "-o", model := Path(folder, "model.vmx"), "--target", "ptx", *flags)
        tools.call("vm-dump", model, "--extract", folder)
        blocks = json.loads(tools.call("vm-dump", model, "--json"))["cuda_blocks"]
        for module in sorted(Path(folder).glob("*.ptx")):
            command = ["ptxas", "-v", "-arch", card, str(module), "-o", f"{module}.cubin"]
            report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
            listing = subprocess.check_output([nvdisasm(), "--print-code", f"{module}.cubin"], text=True)
            used = re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores.*\n.*Used (\d+) registers", report)
            for name, spilled, registers in used:
                threads, shared = blocks[name]["threads"], blocks[name]["shared_bytes"]
                room = REGISTERS // (-(-int(registers) // 8) * 8 * threads), SHARED_BYTES // (shared + 1024)
                loop = main_loop(listing.split(f"\n.text.{name}:")[1].split("\n.text.")[0])
                counts[name] = Counts(int(registers), int(spilled), min(*room, THREADS // threads), loop)
    return {name: each for name, each in counts.items() if each.of_kind("tensor")}


def counts_of_case(case: Case, card: str = "sm_90") -> Counts:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 23]> main {case.graph}')
    if case.weights:
        weights = np.random.default_rng(0).uniform(-100, 100, case.weights).astype("b" if case.graph == BYTES else "f")
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "model.onnx"))
        return next(each for name, each in counts_of(source, case.flags, card).items() if name.startswith(case.kernel))


def line_for(name: str, counts: Counts) -> Line:
    mix = {kind: counts.of_kind(kind) for kind in KINDS}
    mix["other"] = counts.loop.total() - sum(mix.values())
    columns = {"kernel": name, "registers": counts.registers, "spills": counts.spilled_bytes, "blocks": counts.blocks}
    return {key: str(value) for key, value in (columns | mix | {"per 32": round(counts.for_32_products)}).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, nargs="?", help="an ONNX model, in place of the typical kernels")
    parser.add_argument("--precision", default="tf32", help="for that model")
    arguments = parser.parse_args()
    if arguments.model:
        rows = counts_of(arguments.model, ("--precision", arguments.precision))
    else:
        rows = {name: counts_of_case(case) for name, case in CASES.items()}
    print(markdown([line_for(name, counts) for name, counts in rows.items()]))


if __name__ == "__main__":
    main()
