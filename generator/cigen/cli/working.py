"""What build, test, bench, publish and run have in common."""

from collections.abc import Sequence

import click

from cigen.cli.options import load_plan, print_json
from cigen.jobs import event
from cigen.jobs.context import Context
from cigen.pipeline import choice, execution
from cigen.plan.jobs import Job, Kind
from cigen.report import tables


def work(
    kinds: Sequence[Kind], ids: Sequence[str], selectors: Sequence[str], *, as_json: bool, again: bool = False
) -> None:
    happening = event.current()
    context = Context(load_plan(warnings=not happening.in_workflow), happening)
    carry_out(context, choice.asked_for(context, kinds, ids, selectors), as_json=as_json, again=again)


def carry_out(context: Context, chosen: list[Job], *, as_json: bool, again: bool = False) -> None:
    outcomes = execution.execute(context, chosen, again=again)
    measurements = [outcome.measurement for outcome in outcomes if outcome.measurement]
    if released := [o.job.subject.id for o in outcomes if o.job.kind == "publish" and o.state in ("done", "reused")]:
        from cigen.report import pages

        pages.refresh(context.places, released)
    if as_json:
        print_json(tables.outcomes_json(outcomes, measurements))
    else:
        click.echo("\n\n".join([*map(tables.measurement_text, measurements), tables.outcomes_text(outcomes)]))
    if execution.show_failures(outcomes):
        raise SystemExit(1)
