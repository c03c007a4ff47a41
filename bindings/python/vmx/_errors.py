"""One exception for each status of the C API."""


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
