"""Where models come from. Each source is a function that writes one ONNX file to the path it is given."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

Source = Callable[[Path], None]

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vmx"


def published(repository: str, file: str) -> Source:
    """A file on Hugging Face."""

    def fetch(path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, file), path)

    return fetch


def packaged(requirement: str, member: str) -> Source:
    """A file inside a Python package, which is downloaded but not installed."""

    def fetch(path: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            pip(Path(sys.executable), "download", "--no-deps", "--only-binary=:all:", "--dest", folder, requirement)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                path.write_bytes(wheel.read(member))

    return fetch


def exported(function: str) -> Source:
    """What MODULE.FUNCTION of benchmarks/export makes from a PyTorch model."""

    def export(path: Path) -> None:
        subprocess.run([export_python(), "-m", "benchmarks.export", function, path.resolve()], cwd=ROOT, check=True)

    return export


def export_python() -> Path:
    """The interpreter that has torch: $VMX_EXPORT_PYTHON, or that of an environment made here on first use."""
    if chosen := os.environ.get("VMX_EXPORT_PYTHON"):
        return Path(chosen)
    environment = CACHE / "export-env"
    python, installed = environment / "bin/python", environment / "requirements.txt"
    wanted = ROOT / "benchmarks/export/requirements.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing PyTorch (several GB) into {environment}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        pip(python, "install", "--no-compile", "--requirement", str(wanted))
        shutil.copyfile(wanted, installed)
    return python


def pip(python: Path, *arguments: str) -> None:
    subprocess.run([python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)
