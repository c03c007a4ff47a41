"""Packs an installed tree as a wheel and as a tarball. Usage: pack.py ARCHITECTURE TREE TOOLCHAIN_FOLDER OUTPUT"""

import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from scikit_build_core.build import prepare_metadata_for_build_wheel

ROOT = Path(__file__).resolve().parents[2]
GLIBC_MINOR = 28
MOST_WHEEL_BYTES = 30_000_000
LINKED_FROM_PYPI = ("onnx", "nanobind")


def gather_licences(toolchain: Path, folder: Path) -> None:
    shutil.copytree(toolchain / "libraries/licenses", folder)
    shutil.copytree(toolchain / "conda/share/licenses/gcc-libs", folder / "libstdc++-and-libgcc")
    for name in LINKED_FROM_PYPI:
        (folder / name).mkdir()
        for file in distribution(name).files or ():
            if file.name.startswith(("LICENSE", "NOTICE")):
                shutil.copy(str(file.locate()), folder / name / f"{file.parent.name}-{file.name}")


def pack_wheel(tree: Path, licences: Path, platform: str, output: Path) -> Path:
    """It has a module for Python 3.11, which finds that one first, and one with the stable ABI for all later ones."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        information = folder / prepare_metadata_for_build_wheel(name)
        tag = f"cp311-abi3-{platform}"
        (information / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: vmx\nRoot-Is-Purelib: false\nTag: {tag}\n")
        shutil.copytree(licences, information / "licenses")
        shutil.copytree(ROOT / "bindings/python/vmx", folder / "vmx", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(tree, folder / "vmx", dirs_exist_ok=True)
        subprocess.run([sys.executable, "-m", "wheel", "pack", folder, "--dest-dir", output], check=True)
        return output / f"{information.stem}-{tag}.whl"


def check_wheel(wheel: Path, platform: str) -> None:
    report = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    verdict = re.search(r'following platform tag: "manylinux_2_(\d+)', " ".join(report.split()))
    if verdict is None or int(verdict[1]) > GLIBC_MINOR:
        sys.exit(f"{wheel} does not keep to {platform}:\n{report}")
    if wheel.stat().st_size > MOST_WHEEL_BYTES:
        sys.exit(f"{wheel} has {wheel.stat().st_size:,} bytes, and may have {MOST_WHEEL_BYTES:,}")


def pack_tarball(tree: Path, licences: Path, path: Path) -> None:
    top = path.name.removesuffix(".tar.gz")
    (tree / "lib/libvmx.so.1").symlink_to("libvmx.so")  # for programs that were linked with a build from source

    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for part in ("bin", "include", "lib"):
            archive.add(tree / part, f"{top}/{part}", filter=anonymous)
        archive.add(licences, f"{top}/licenses", filter=anonymous)


def main() -> None:
    architecture, (tree, toolchain, output) = sys.argv[1], map(Path, sys.argv[2:])
    platform = f"manylinux_2_{GLIBC_MINOR}_{architecture}"
    output.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        gather_licences(toolchain, licences := Path(folder, "licenses"))
        wheel = pack_wheel(tree, licences, platform, output)
        check_wheel(wheel, platform)
        pack_tarball(tree, licences, output / f"vmx-{wheel.name.split('-')[1]}-linux-{architecture}.tar.gz")


if __name__ == "__main__":
    main()
