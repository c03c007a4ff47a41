"""python -m benchmarks.export MODULE.FUNCTION PATH: calls a function of this package that writes to PATH."""

import importlib
import sys
import warnings
from pathlib import Path

import transformers


def main() -> None:
    target, path = sys.argv[1:]
    module, function = target.split(".")
    warnings.simplefilter("ignore")  # tracing warns of every Python condition on a size
    transformers.logging.set_verbosity_error()
    getattr(importlib.import_module(f"benchmarks.export.{module}"), function)(Path(path))


main()
