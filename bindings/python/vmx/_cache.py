"""A bounded folder of compiled models, so that a large ONNX model is compiled once and its weights are then mapped.

An entry is named by a hash of all that decides its bytes. It appears by a rename, and is verified at each use.
"""

import contextlib
import dataclasses
import hashlib
import mmap
import os
from pathlib import Path

from vmx import _native, _remarks
from vmx._errors import Error, FileError
from vmx._options import Options
from vmx._sizes import parse_bytes

SMALLEST_MODEL = 16 << 20
DEFAULT_LIMIT = "8G"


def load(model: Path | bytes, options: Options) -> _native.Program:
    """Loads through the cache where that pays and works, and else directly."""
    native = options.to_native()
    limit = parse_bytes("VMX_CACHE_BYTES", os.environ.get("VMX_CACHE_BYTES", "").strip() or DEFAULT_LIMIT)
    # What a user's operator answers cannot be hashed.
    if limit > 0 and not options.operators and not options.plugins:
        with contextlib.suppress(OSError, FileError):
            if program := _load_cached(model, options, limit):
                return program
    with _remarks.collecting(native):
        return _native.load(model, native)


def _load_cached(model: Path | bytes, options: Options, limit: int) -> _native.Program | None:
    key = _key(model, options, limit)
    folder = _trusted_folder() if key else None
    if folder is None:
        return None
    entry = folder / f"{key}.vmx"
    with contextlib.suppress(OSError):  # a read-only folder is of use too
        os.utime(entry)
    with contextlib.suppress(Error):
        return _native.load(entry, _native.Options().set_device(options.device).set_verify(True))
    if not os.access(folder, os.W_OK, effective_ids=True):
        return None  # before a compile whose result could not be written

    # The entry gets its name only if the model is still the one that was hashed.
    draft = folder / f"{os.urandom(32).hex()}.vmx"
    try:
        native = options.to_native().add_target(_target(options))
        with _remarks.collecting(native):
            _native.compile(model, draft, native)
        program = _native.load(draft, _native.Options().set_device(options.device))
        if _key(model, options, limit) == key:
            draft.replace(entry)
    finally:
        draft.unlink(missing_ok=True)
    _evict(folder, limit)
    return program


def _target(options: Options) -> str:
    return "native" if options.device == "cpu" else "cuda"


def _trusted_folder() -> Path | None:
    """None if a user other than this one and root could put native code there."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vmx", "compiled")  # noqa: PTH111
    folder = Path(os.path.expanduser(os.environ.get("VMX_CACHE_DIR") or default))  # noqa: PTH111
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    return folder if status.st_uid in (os.geteuid(), 0) and not status.st_mode & 0o022 else None


def _key(model: Path | bytes, options: Options, limit: int) -> str | None:
    """None for what is not a binary ONNX model of a size worth caching."""
    if isinstance(model, Path) and not (model.is_file() and model.stat().st_size):
        return None
    with contextlib.ExitStack() as stack:
        data: bytes | mmap.mmap
        if isinstance(model, Path):
            data = stack.enter_context(
                mmap.mmap(stack.enter_context(model.open("rb")).fileno(), 0, prot=mmap.PROT_READ)
            )
        else:
            data = model
        if data[:1] != b"\x08":  # the tag of ir_version
            return None
        names = _external_files(data)
        if names is None or (names and not isinstance(model, Path)):
            return None
        files = [model.parent / name for name in names] if isinstance(model, Path) else []
        if not all(file.is_file() for file in files):
            return None
        if not SMALLEST_MODEL <= len(data) + sum(file.stat().st_size for file in files) <= limit:
            return None
        digests = [hashlib.sha256(data).digest(), *map(_digest, [*files, *options.composites])]
    # Every option counts unless it is named here. The composites count by their digests.
    settings = dataclasses.replace(
        options, dims=dict(sorted(options.dims.items())), device=_target(options), composites=(), verify=False
    )
    return hashlib.sha256(repr((digests, settings, _compiler_and_cpu(), _environment())).encode()).hexdigest()


def _external_files(data: bytes | mmap.mmap) -> list[str] | None:
    """Finds each entry with the key "location" by its encoding. None if one is not followed by a short, plain path."""
    key, names, at = b"\x0a\x08location", set(), 0
    while (at := data.find(key, at)) >= 0:
        at += len(key)
        head = data[at : at + 2]
        if len(head) < 2 or head[0] != 0x12 or head[1] >= 0x80:
            return None
        names.add(os.fsdecode(data[at + 2 : at + 2 + head[1]]))
    return None if any(name.startswith("/") or ".." in Path(name).parts for name in names) else sorted(names)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _compiler_and_cpu() -> object:
    compiler = (_native.library_folder / "libvmx-compiler.so").stat()
    with Path("/proc/cpuinfo").open() as lines:
        features = next((line for line in lines if line.startswith("flags")), "")
    # In whole seconds, which is all that an archive or the layer of a container image keeps.
    return _native.version, compiler.st_size, int(compiler.st_mtime), features


def _environment() -> object:
    """The variables that change what the compiler writes."""
    checks_memory = os.environ.get("VMX_CHECK_MEMORY", "").lower() not in ("", "0", "false", "off", "no")
    return checks_memory, os.environ.get("VMX_CPU_LEVEL", "")


def _evict(folder: Path, limit: int) -> None:
    """Removes the entries that were used longest ago. The folder may also hold files that are not ours."""
    with contextlib.suppress(FileNotFoundError):  # another process is evicting too
        entries = [(path.stat(), path) for path in folder.glob("[0-9a-f]" * 64 + ".vmx")]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            limit -= status.st_size
            if limit < 0:
                path.unlink(missing_ok=True)
