"""Models that run in a Python for Arm under qemu, which scripts/test-aarch64 sets up.

Run as a module there, it serves pickled requests from its standard input.
"""

import functools
import itertools
import os
import pickle
import subprocess
import sys

import numpy as np

import vmx
from tests.aarch64.qemu import ARM_BUILD, QEMU, ROOT
from tests.random_graphs.guard_pages import guarded

KEPT_MODELS = 2
_numbers = itertools.count()


@functools.cache
def _server():
    command = [*QEMU, ARM_BUILD / "interpreter/bin/python3.11", "-m", __name__]
    variables = os.environ | {"PYTHONPATH": f"{ARM_BUILD / 'python'}:{ROOT}", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)


def _ask(*request):
    server = _server()
    pickle.dump(request, server.stdin)
    server.stdin.flush()
    try:
        answer = pickle.load(server.stdout)
    except EOFError:
        _server.cache_clear()
        raise vmx.InternalError(f"qemu ended with status {server.wait()}") from None
    if isinstance(answer, Exception):
        raise answer
    return answer


class Model:
    """Like vmx.load's. Only the newest KEPT_MODELS can run."""

    def __init__(self, path, **options):
        self._slot = next(_numbers) % KEPT_MODELS
        _ask(self._slot, None, (path, options, os.environ.get("VMX_CHECK_MEMORY", "0")))

    def run(self, inputs):
        return _ask(self._slot, inputs, None)


def _at_end_of_page(value):
    return guarded(value, True) if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" else value


def _serve():
    models = {}
    while sys.stdin.buffer.peek(1):
        slot, inputs, source = pickle.load(sys.stdin.buffer)
        try:
            if source:
                path, options, os.environ["VMX_CHECK_MEMORY"] = source
                models[slot] = vmx.load(path, **options)
            answer = None if source else models[slot].run(list(map(_at_end_of_page, inputs)))
        except vmx.Error as error:
            answer = error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
