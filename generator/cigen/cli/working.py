"""What build, test, publish and run have in common."""

from collections.abc import Sequence

import click

from cigen.cli.options import load_plan, print_json
from cigen.diagnostics import BadInput, suggest
from cigen.jobs import event
from cigen.jobs.context import Context
from cigen.pipeline import execution
from cigen.plan import selection
from cigen.plan.jobs import Job, Kind, jobs
from cigen.report import tables


def work(
    kinds: Sequence[Kind], ids: Sequence[str], selectors: Sequence[str], *, as_json: bool, again: bool = False
) -> None:
    happening = event.current()
    context = Context(load_plan(warnings=not happening.in_workflow), happening)
    carry_out(context, _jobs(context, kinds, ids, selectors), as_json=as_json, again=again)


def carry_out(context: Context, chosen: list[Job], *, as_json: bool, again: bool = False) -> None:
    outcomes = execution.execute(context, chosen, again=again)
    if released := [o.job.subject.id for o in outcomes if o.job.kind == "publish" and o.state in ("done", "reused")]:
        from cigen.report import pages

        pages.refresh(context.places, released)
    print_json(tables.outcomes_json(outcomes)) if as_json else click.echo(tables.outcomes_text(outcomes))
    if execution.show_failures(outcomes):
        raise SystemExit(1)


def _jobs(context: Context, kinds: Sequence[Kind], ids: Sequence[str], selectors: Sequence[str]) -> list[Job]:
    plan = context.plan
    builds = [plan.builds[name] for name in ids if name in plan.builds and list(kinds) == ["build"]]
    rest = [name for name in ids if name not in {build.id for build in builds}]
    for name in rest:
        if list(kinds) == ["build"] and name not in (*plan.configurations, *(s.id for s in plan.skipped)):
            raise BadInput(
                f"there is no build or configuration {name}", suggest(name, [*plan.builds, *plan.configurations])
            )
    configurations = selection.typed(plan, [*rest, *selectors]) if rest or selectors or not builds else []
    # A workflow gives each ancestor a job of its own, on its own runner.
    ancestors = [ancestor for build in builds for ancestor in build.ancestors]
    context.open_store()
    context.pin_branches([*ancestors, *builds, *plan.builds_of(configurations)])
    if not ids and not selectors and list(kinds) != ["publish"]:
        configurations = execution.fitting(context, configurations)
    wanted = {
        *builds,
        *(() if context.event.in_workflow else ancestors),
        *plan.builds_of(configurations),
        *configurations,
    }
    around = [c for c in plan.configurations.values() if c in wanted or any(c in b.configurations for b in builds)]
    found = [job for job in jobs(plan, around, publishing=True) if job.kind in kinds and job.subject in wanted]
    if not found and list(kinds) == ["publish"]:
        raise BadInput(f"none of these may reach {plan.matrix.index.channels[0]}", "See the stack's channels.")
    return found
