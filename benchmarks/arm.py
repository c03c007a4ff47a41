"""Holds the inner loops of Arm's microkernels against llvm-mca's models of two cores. It times nothing."""

import re
import subprocess
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import onnx.parser

from benchmarks.compare import tools
from benchmarks.compare.tables import Line, markdown

CORES = {"Neoverse N1": "neoverse-n1", "Neoverse V2": "neoverse-v2"}
NEWER_THAN_N1 = ("smmla", "bfmmla")
FLOATS = "(float[m, 256] x, float[1, 64, h, w] i) => (float[] y, float[] z) { y = MatMul(x, a) z = Conv(i, b) }"
BYTES = (
    "(int8[m, 256] x, int8[1, 64, h, w] i) => (int32[] y, int32[] z) { y = MatMulInteger(x, a) z = ConvInteger(i, b) }"
)
# A pattern for the start of a function's name, and the instruction by which it multiplies.
MICROKERNELS = {
    "float32 matmul": ("tile_f32_neon", "fmla"),
    "float32 convolution": ("windows_f32_neon_6x4", "fmla"),
    "Winograd's matmuls": ("winograd_matmuls", "fmla"),
    "int8 matmul": ("tile_s8s8_sdot", "sdot"),
    "int8 convolution": ("windows_s8s8_sdot_6x4", "sdot"),
    "int8 matmul with i8mm": ("tile_s8s8_i8mm_zipped", "smmla"),
    "int8 convolution with i8mm": (r"windows_s8s8_i8mm_6x4\w*_zipped", "smmla"),
    "bfloat16 matmul": ("tile_bf16_bfmmla_zipped", "bfmmla"),
    "bfloat16 convolution": (r"windows_bf16_bfmmla_6x4\w*_zipped", "bfmmla"),
}


def listings(graph: str, dtype: str, *flags: str) -> Iterator[str]:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> main {graph}')
    for name, shape in {"a": (256, 256), "b": (64, 64, 3, 3)}.items():
        weights = np.random.default_rng(0).uniform(-100, 100, shape).astype(dtype)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "model.onnx"))
        tools.call("vm-compile", source, "--target", "aarch64", *flags)
        tools.call("vm-dump", source.with_suffix(".vmx"), "--extract", folder)
        for image in sorted(Path(folder).glob("*.elf")):
            command = ["llvm-objdump-19", "--disassemble", "--no-show-raw-insn", "--mattr=+all", str(image)]
            yield subprocess.check_output(command, text=True)


def loops_of(function: str) -> Iterator[list[str]]:
    """For each backward branch, the shortest way from its target round to that again."""
    code = {int(at, 16): text for at, text in re.findall(r"^ *(\w+):\s+(.*)", function, re.MULTILINE)}
    jumps = {at: int(found[1], 16) for at, text in code.items() if (found := re.match(r"[bct].*0x(\w+) <", text))}
    for start in {target for at, target in jumps.items() if target <= at}:
        paths, seen = deque([[start]]), set[int]()
        while paths and start not in seen:
            path = paths.popleft()
            falls_through = code.get(path[-1], "ret").split()[0] not in ("b", "ret")
            for following in {jumps.get(path[-1]), path[-1] + 4 if falls_through else None} - seen:
                if following is not None:
                    seen.add(following)
                    paths.append([*path, following])
        if start in seen:
            yield [re.sub(r"0x\w+ <.*", ".", code[at]) for at in path]


def cycles(loop: list[str], core: str) -> int:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", "-iterations=200"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0])


def line_for(name: str, listing: str) -> Line:
    prefix, instruction = MICROKERNELS[name]

    def products(loop: list[str]) -> list[str]:
        return [each for each in loop if each.split()[0] == instruction]

    functions = re.findall(rf"<{prefix}[^>]*>:\n(.*?)(?:\n\n|\Z)", listing, re.DOTALL)
    loop = max(
        (loop for function in functions for loop in loops_of(function)),
        key=lambda loop: (len(products(loop)), len(loop)),
    )
    line = {"microkernel": name, "instruction": f"`{instruction}`"}
    line["spills"] = str(sum(bool(re.search(r"\b[qds]\d+,.*\[sp", each)) for each in loop))
    for title, core in CORES.items():
        runs = core != "neoverse-n1" or instruction not in NEWER_THAN_N1
        line[title] = f"{cycles(products(loop), core) / cycles(loop, core):.0%}" if runs else "-"
    return line


def main() -> None:
    listing = "\n".join([*listings(FLOATS, "float32", "--precision", "bf16"), *listings(BYTES, "int8")])
    print(markdown([line_for(name, listing) for name in MICROKERNELS]))


if __name__ == "__main__":
    main()
