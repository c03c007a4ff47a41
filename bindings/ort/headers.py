"""Puts ONNX Runtime's headers into a folder, with a list of the entries of its table. Usage: headers.py FOLDER"""

import asyncio
import re
import shutil
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.package_streaming import download_and_extract

PACKAGE = "onnxruntime-cpp-1.24.2-hc421db2_0_cpu.conda"
SHA256 = "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c"


def entries_of(header: str) -> list[str]:
    """The members of struct OrtApi, which it declares in four ways."""
    code = re.sub(r"/\*.*?\*/|//[^\n]*", "", header, flags=re.DOTALL)
    table = code.partition("struct OrtApi {")[2].partition("\n};")[0]
    forms = r"ORT_API2_STATUS\(\s*(\w+)|ORT_CLASS_RELEASE\((\w+)|ORT_API_CALL\s*\*\s*(\w+)|ORT_API_T\([^,]*,\s*(\w+)"
    return [("Release" if groups[1] else "") + "".join(groups) for groups in re.findall(forms, table)]


def fetch(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        url = f"{rattler.Channel('conda-forge').base_url}linux-64/{PACKAGE}"
        asyncio.run(download_and_extract(rattler.Client(), url, Path(scratch), bytes.fromhex(SHA256)))
        shutil.copytree(Path(scratch, "include/onnxruntime/core/session"), folder, dirs_exist_ok=True)
    names = entries_of((folder / "onnxruntime_c_api.h").read_text())
    (folder / "entries.inc").write_text("".join(f"VMX_ENTRY({name})\n" for name in names))


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
