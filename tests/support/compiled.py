"""A compiled model. It runs through vm-run, so that a kernel's crash fails one test and not the whole suite."""

import functools
import json
import os
import re
import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np

from support.models import as_file
from support.tools import run_tool
from tests.aarch64.qemu import ARM_BUILD, QEMU

CPU = "aarch64" if os.environ.get("VMX_TEST_ARM") else "native"
DEVICES = {"cpu": ("--target", CPU), "cuda": ("--target", "cuda", "--precision", "fp32")}
"""The flags of vm-compile for each."""
DEVICE = os.environ.get("VMX_TEST_DEVICE", "cpu")


def _input_flags(feeds, folder):
    flags = []
    for index, (name, array) in enumerate(feeds.items()):
        np.save(folder / f"input_{index}.npy", np.asarray(array, order="C"))
        flags += ["--input", f"{name}={folder}/input_{index}.npy"]
    return flags


class CompiledModel:
    """Owns a temporary folder that holds `path`, the .vmx file. `source` is the binary ONNX file."""

    def __init__(self, model, flags):
        self._folder = Path(tempfile.mkdtemp(prefix="vmx-test-"))
        weakref.finalize(self, shutil.rmtree, self._folder)
        self.source = as_file(model, self._folder)
        self.path = self._folder / "model.vmx"
        self.flags = tuple(flags) if "--target" in flags else (*DEVICES[DEVICE], *flags)
        self.device = "cuda" if self.flags[self.flags.index("--target") + 1] == "cuda" else "cpu"
        run_tool("vm-compile", self.source, "-o", self.path, *self.flags)
        self.is_emulated = self.flags[self.flags.index("--target") + 1].startswith("aarch64")

    def _run(self, *arguments):
        where = {"under": QEMU, "folder": ARM_BUILD / "bin"} if self.is_emulated else {}
        return run_tool("vm-run", self.path, *arguments, **where)

    def run(self, feeds, *flags):
        """Returns the outputs in order. `feeds` maps input names to arrays; `flags` go to vm-run."""
        with tempfile.TemporaryDirectory(dir=self._folder) as name:
            folder = Path(name)
            inputs = _input_flags(feeds, folder)
            self._run(*inputs, "--device", self.device, "--output-dir", folder, *flags)
            count = len(list(folder.glob("output_*.npy")))
            return [np.load(folder / f"output_{index}.npy") for index in range(count)]

    def report(self, *flags):
        """What `vm-run --json` prints, on generated inputs."""
        device = () if "--device" in flags else ("--device", self.device)
        return json.loads(self._run("--json", *device, *flags))

    def report_on(self, feeds, *flags):
        """The same on given inputs."""
        with tempfile.TemporaryDirectory(dir=self._folder) as name:
            return self.report(*_input_flags(feeds, Path(name)), *flags)

    def kernels_run(self, feeds, *flags):
        """The kernels that a run launches, without their numbers: "matmul", "conv_winograd"."""
        report = self.report_on(feeds, "--profile", "--trace", self._folder / "trace.json", *flags)
        return {re.sub(r"_\d+$", "", row["kernel"]) for row in report["profile"]}

    @functools.cached_property
    def dump(self):
        """What `vm-dump --json` prints."""
        return json.loads(run_tool("vm-dump", self.path, "--json"))

    @property
    def launches(self):
        """The first launch site of each fused group, with the ONNX "nodes" and the "composites" fused into it."""
        return [site for site in self.dump["sites"] if not site["continues"]]

    @property
    def composites(self):
        """The name of each composite, as many times as it is launched."""
        return [name for launch in self.launches for name in launch["composites"]]


def compile_model(model, *flags):
    """Compiles a ModelProto, ONNX text or a Path, for $VMX_TEST_DEVICE or this CPU, unless `flags` name a target."""
    return CompiledModel(model, flags)
