"""A broken rule, and the comparisons that rules share."""

from typing import NamedTuple

from cigen.diagnostics import Severity
from cigen.model.document import Address


class Breach(NamedTuple):
    rule: str
    message: str
    address: Address
    mend: str
    decided_by: tuple[str, ...] = ()
    """The facts that an exclusion of these configurations must name."""
    severity: Severity = "error"


def covers(target: str, capability: str, *, by_ptx: bool) -> bool:
    """Whether code built for `target` runs on a GPU, as it is or after the driver compiles its PTX."""
    code = target.removesuffix("+PTX")
    built, gpu = parts(code.rstrip("af")), parts(capability)
    if code.endswith("a"):
        return built == gpu
    if by_ptx and target.endswith("+PTX") and not code.endswith("f"):
        return built <= gpu
    return built[0] == gpu[0] and built <= gpu


def parts(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def is_older(version: str, than: str) -> bool:
    """On as many parts as both give, so that a driver typed as 580 is not older than 580.65.06."""
    have, want = parts(version), parts(than)
    return have[: len(want)] < want[: len(have)]
