"""What the compiler says of the kernels that it chose."""

from dataclasses import astuple, dataclass

from vmx import _native


@dataclass(frozen=True)
class Remark:
    """The kernel that one heavy operation got. Its str() is its entry in the output of vm-compile --explain."""

    function: str
    device: str
    nodes: tuple[str, ...]
    """Those of the ONNX model, the heavy one first."""
    operation: str
    kernel: str
    reasons: tuple[str, ...]
    """Why each faster kernel did not apply."""
    is_fallback: bool
    """Whether the kernel is a general one, which may be many times slower than a tuned one."""

    def __str__(self) -> str:
        return _native.remark_text(*astuple(self))


def take_remarks(collected: "list[_native.RemarkFields]") -> list[Remark]:
    """Empties the list that compiles append to, and warns of its fallbacks.

    That is one record, which goes to standard error unless the application has set up logging.
    """
    remarks = [Remark(*fields) for fields in collected]
    del collected[: len(remarks)]
    if fallbacks := [remark for remark in remarks if remark.is_fallback]:
        import logging  # here, since it would add milliseconds to every import of vmx

        more = f"\nand {len(fallbacks) - 1} more, which vmx.explain lists" if len(fallbacks) > 1 else ""
        logging.getLogger("vmx").warning("%s%s", fallbacks[0], more)
    return remarks
