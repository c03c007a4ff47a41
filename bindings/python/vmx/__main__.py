"""python -m vmx runs a program with VMX in the place of onnxruntime, or compares the two on a model."""

import runpy
import sys
from pathlib import Path

import vmx

USAGE = """\
usage: python -m vmx [--fallback] APP.py [ARGUMENT...]
       python -m vmx [--fallback] -m MODULE [ARGUMENT...]
       python -m vmx compare MODEL.onnx [--help]

Runs a Python program so that every `import onnxruntime` in its process gives VMX.
With --fallback, the real onnxruntime runs the models that VMX refuses, with a warning."""


def main(words: list[str]) -> int:
    if words[:1] == ["compare"]:
        from vmx._compare import compare

        return compare(words[1:])
    if words[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    fallback = words[:1] == ["--fallback"]
    words = words[fallback:]
    is_module = words[:1] == ["-m"]
    words = words[is_module:]
    if not words or words[0].startswith("-"):
        print(USAGE, file=sys.stderr)
        return 2
    if not is_module and not Path(words[0]).exists():
        print(f"python -m vmx: there is no file {words[0]!r}", file=sys.stderr)
        return 2
    vmx.install(fallback=fallback)
    sys.argv = words
    if is_module:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = str(Path(words[0]).resolve().parent)
        runpy.run_path(words[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
