"""One exception for each status of the C API, and their mixtures with those of Python."""

import contextlib
import reprlib
from collections.abc import Iterator
from typing import NoReturn


class Error(RuntimeError):
    """The base of all that VMX raises. A model still works after one."""


class InvalidArgumentError(Error, ValueError):
    """A wrong call, option or input."""


class InvalidModelError(Error):
    """A damaged or self-contradictory model."""


class UnsupportedError(Error):
    """Valid, but past what VMX does or what this machine runs."""


class FileError(Error):
    """A file cannot be read or written."""


class OutOfMemoryError(Error):
    """The system's memory, or the model's limit, does not suffice."""


class CancelledError(Error):
    """`RunOptions.terminate` ended the run."""


class OperatorError(Error):
    """A registered operator failed. An exception that it raised is the `__cause__`."""


class InternalError(Error):
    """A bug in VMX."""


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """An argument of the wrong type, or a number that its C type cannot hold."""


class ArgumentOverflowError(InvalidArgumentError, OverflowError):
    """A number that the input's type cannot hold."""


class ArgumentAttributeError(InvalidArgumentError, AttributeError):
    """An object that lacks what its role needs."""


class ArgumentKeyError(InvalidArgumentError, KeyError):
    """A key that is not there."""


class ArgumentIndexError(InvalidArgumentError, IndexError):
    """A sequence that is too short."""


class ArgumentBufferError(InvalidArgumentError, BufferError):
    """A tensor that its library will not share."""


class ArgumentMemoryError(OutOfMemoryError, MemoryError):
    """An argument that there is no memory to convert."""


class MissingFolderError(FileError, FileNotFoundError):
    """A relative path, in a working folder that has been removed."""


ONNXRUNTIME_ERRORS: dict[str, type[Error]] = {
    **dict.fromkeys(("Fail", "RuntimeException"), Error),
    **dict.fromkeys(("InvalidGraph", "InvalidProtobuf", "NoModel"), InvalidModelError),
    **dict.fromkeys(("EngineError", "EPFail", "DeviceReset"), InternalError),
    **dict.fromkeys(("NotImplemented", "ModelLoaded", "ModelRequiresCompilation"), UnsupportedError),
    **dict.fromkeys(("NoSuchFile", "NotFound"), FileError),
    "InvalidArgument": InvalidArgumentError,
    "ModelLoadCanceled": CancelledError,
}
"""What each of onnxruntime's exceptions is once VMX is installed in its place."""

# By exact type, so that an application's own exceptions pass as they are.
_BY_BUILTIN: dict[type[BaseException], type[Error]] = {
    ValueError: InvalidArgumentError,
    RuntimeError: InvalidArgumentError,
    TypeError: ArgumentTypeError,
    OverflowError: ArgumentOverflowError,
    AttributeError: ArgumentAttributeError,
    KeyError: ArgumentKeyError,
    IndexError: ArgumentIndexError,
    BufferError: ArgumentBufferError,
    MemoryError: ArgumentMemoryError,
    FileNotFoundError: MissingFolderError,
}


def refuse(message: str, raised: BaseException) -> NoReturn:
    """Replaces an exception that a bad argument gave with an `Error` that is also of its type."""
    # NumPy raises a private subclass of MemoryError.
    kind = _BY_BUILTIN.get(MemoryError if isinstance(raised, MemoryError) else type(raised))
    if kind is None:
        raise raised
    raise kind(message) from raised


@contextlib.contextmanager
def reading(subject: str, value: object, wanted: str) -> Iterator[None]:
    """Blames `value` for what Python, NumPy or the native module's conversions raise in the block.

    The block must not compile or run, since an exception from a signal handler has to leave those unchanged.
    """
    try:
        yield
    except Exception as raised:
        refuse(f"{subject} is {_shown(value)}, but must be {wanted}", raised)


def _shown(value: object) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:  # Python does not print an integer of thousands of digits
        return "too long to show"


_BY_CODE: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: InvalidModelError,
    3: UnsupportedError,
    4: FileError,
    5: OutOfMemoryError,
    6: CancelledError,
    7: OperatorError,
}


def exception_for(code: int, message: str, raised: BaseException | None) -> BaseException:
    """What to raise for a status. `raised` came out of an operator or a signal handler during the call."""
    kind = _BY_CODE.get(code, InternalError)
    if raised is not None and (kind is CancelledError or not isinstance(raised, Exception)):
        return raised
    error = kind(message)
    if raised is not None:
        error.__cause__ = raised
    return error
