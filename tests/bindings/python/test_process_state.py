"""VMX is a guest in the process: it leaves the process's settings as it found them."""

import os
import sys

import onnx

from support import ROOT, call, model_from_text
from support.models import as_file

SCRIPT = """
import ctypes, locale, os, re, resource, sys, warnings
import numpy as np

def state():
    libc = ctypes.CDLL(None)
    floating_point = (ctypes.c_uint32 * 8)()
    libc.fegetenv(floating_point)
    variables = ctypes.POINTER(ctypes.c_char_p).in_dll(libc, "environ")
    return {
        "signals, umask, affinity": re.findall(
            r"^(?:SigBlk|SigIgn|Umask|Cpus_allowed|THP_enabled|Name):.*", open("/proc/thread-self/status").read(), re.M
        ),
        "handlers": handlers(libc),
        "x87 and SSE modes": (floating_point[0] & 0xFFFF, floating_point[7] & ~0x3F),
        "limits": [resource.getrlimit(limit) for limit in range(16)],
        "environment": list(iter(iter(variables).__next__, None)),
        "locale": locale.setlocale(locale.LC_ALL),
        "warnings": list(warnings.filters),
        "folder": os.getcwd(),
        "files": sorted(os.listdir("/proc/self/fd")),
    }

def handlers(libc):
    actions = [(ctypes.c_void_p * 19)() for _ in range(65)]
    for number, action in enumerate(actions):
        libc.sigaction(number, None, action)
    return [action[0] for action in actions]

before = state()
sys.path.insert(0, sys.argv[1])
import vmx
vmx.compile(sys.argv[2], sys.argv[3], target="portable,cuda")
for path in sys.argv[2:]:
    vmx.load(path, threads=2).run([np.ones((512, 512), np.float32)])
after = state()
assert after == before, {key: (before[key], after[key]) for key in before if after[key] != before[key]}
print("unchanged")
"""


def test_importing_compiling_loading_and_running_change_nothing(tmp_path):
    source = as_file("main (float[n, n] x) => (float[n, n] y) { p = MatMul(x, x) y = Softmax(p) }", tmp_path)
    without_temporary_folder = os.environ | {"TMPDIR": str(tmp_path / "absent")}
    command = sys.executable, "-c", SCRIPT, ROOT / "build/python", source, tmp_path / "model.vmx"
    assert call(*command, env=without_temporary_folder) == "unchanged\n"


FORKS = """
import os, signal, sys, threading, time
sys.path.insert(0, sys.argv[1])
import vmx

def holds_in_child(body):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(not body())
    return os.waitpid(child, 0)[1] == 0

def load_and_run():
    return vmx.load(sys.argv[2]).run([[1.0]])[0] == -1

def fork_during_first_load(delay):
    threading.Thread(target=load_and_run, daemon=True).start()
    time.sleep(delay)
    return holds_in_child(load_and_run)

for delay in (0, 0.002, 0.005, 0.01, 0.02, 0.03, 0.04, 0.06):
    assert holds_in_child(lambda: fork_during_first_load(delay)), delay
print("all ran")
"""


def test_child_forked_during_the_first_compile_can_compile(tmp_path):
    onnx.save(model_from_text("main (float[n] x) => (float[n] y) { y = Neg(x) }"), tmp_path / "model.onnx")
    assert call(sys.executable, "-c", FORKS, ROOT / "build/python", tmp_path / "model.onnx") == "all ran\n"
