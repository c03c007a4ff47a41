"""Installs packages of conda-forge for any architecture. Usage: conda.py FOLDER ARCHITECTURE SPEC..."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import rattler

SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
SYSTEM = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}


async def install(folder: Path, architecture: str, specs: list[str]) -> None:
    platform = rattler.Platform(SUBDIRS[architecture])
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in SYSTEM.items()
    ]
    records = await rattler.solve(["conda-forge"], specs, platforms=[platform, "noarch"], virtual_packages=system)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as packages:
        await rattler.install(records, folder, cache_dir=Path(packages), platform=platform, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
