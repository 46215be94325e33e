"""What one run of a workflow is about."""

from dataclasses import dataclass

from cigen.diagnostics import BadInput, warn
from cigen.diff.base import Base, base_of
from cigen.jobs.context import Context
from cigen.pipeline import pending
from cigen.plan import selection
from cigen.plan.configuration import Configuration


@dataclass(frozen=True)
class Scope:
    configurations: list[Configuration]
    base: Base | None


def of_run(context: Context) -> Scope:
    """What the trigger selects; in a pull request, as far as it differs from the merge base."""
    plan, event = context.plan, context.event
    chosen = pending.triggered(context)
    if not event.is_fork:  # A fork has no token for private sources, and builds nothing.
        context.pin_branches(plan.builds_of(chosen))
    if event.publishes or not event.base:
        return Scope(chosen, None)
    try:
        base = base_of(context.keys, event.base)
    except BadInput as error:
        warn(error.message, "Every selected configuration counts as changed.")
        return Scope(chosen, None)
    # A tracked branch is the same on both sides, so a label that asks for it would otherwise do nothing.
    unasked = set(selection.for_pull_request(plan, []))
    return Scope([c for c in chosen if base.differs(context.keys, c) or (c.is_tracked and c not in unasked)], base)
