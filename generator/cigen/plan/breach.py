"""A broken rule."""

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
