"""Numbers of bytes, as people type them."""

import contextlib
import math
import re

from vmx._errors import InvalidArgumentError

_SIZE = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e\+?\d\d?)?) *(?:([kmgt])(i?))?(b?)")


def parse_bytes(subject: str, text: str) -> int:
    """K, Ki and KiB are 1024 bytes, KB is 1000, and so on up to T, in either case."""
    with contextlib.suppress(ValueError):
        return int(text)
    if match := _SIZE.fullmatch(text.strip().lower()):
        number, prefix, binary, byte = match.groups()
        base = 1000 if byte and not binary else 1024
        size = float(number) * (base ** ("kmgt".index(prefix) + 1) if prefix else 1)
        if math.isfinite(size):
            return math.ceil(size)
    raise InvalidArgumentError(f"{subject} is {text!r}, but must be a number of bytes or a size such as 512M or 8G")
