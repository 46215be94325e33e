"""Running jobs on this machine: one for a workflow, or a whole pipeline for a person."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from cigen.diagnostics import CigenError, Failed, Problem, note, redact, show
from cigen.jobs import build, event, image, publish, test
from cigen.jobs.context import Context
from cigen.machine.compilers import Unfit
from cigen.model.records import Failure
from cigen.plan.build import Build
from cigen.plan.configuration import Configuration
from cigen.plan.jobs import Job
from cigen.plan.toolchain import BuilderImage
from cigen.render.steps import Steps


@dataclass(frozen=True)
class Outcome:
    job: Job
    state: Literal["done", "reused", "failed", "skipped"]
    detail: str = ""
    problem: Problem | None = None


def fitting(context: Context, configurations: list[Configuration]) -> list[Configuration]:
    """Those that this machine can build and test. It says why it leaves out the others."""
    found = []
    for configuration in configurations:
        try:
            for needed in context.plan.contents[configuration.id].all_builds:
                if not context.record(needed):
                    build.check_machine(context, needed)
            if context.unproven(configuration):
                test.check_machine(context, configuration)
            found.append(configuration)
        except Unfit as error:
            note(f"Leaving out {configuration.id}: {error.message}")
    if not found:
        raise Failed("this machine can run none of the configurations", "Name one to see what it lacks: cigen run ID")
    return found


def execute(context: Context, jobs: list[Job], *, again: bool = False) -> list[Outcome]:
    """A failure stops what depends on it, and nothing else."""
    outcomes: dict[str, Outcome] = {}
    for job in jobs:
        broken = [need for need in job.needs if need in outcomes and outcomes[need].state in ("failed", "skipped")]
        if broken:
            outcomes[job.id] = Outcome(job, "skipped", f"needs {broken[0]}")
            continue
        try:
            outcomes[job.id] = _perform(context, job, again)
        except (Failed, OSError) as raised:
            error = raised if isinstance(raised, Failed) else Failed(str(raised))
            outcomes[job.id] = Outcome(job, "failed", error.message, _epitaph(context, job, error))
            if context.event.in_workflow:
                with suppress(CigenError):  # The store may be what failed.
                    context.store.add_failure(job.id, Failure(cause=redact(error.message), tail=redact(error.mend)))
    return list(outcomes.values())


def show_failures(outcomes: list[Outcome]) -> bool:
    """Last of all, so that a log ends with the cause. Returns whether there were any."""
    problems = [outcome.problem for outcome in outcomes if outcome.problem]
    show(problems)
    return bool(problems)


def _perform(context: Context, job: Job, again: bool) -> Outcome:
    subject = job.subject
    if isinstance(subject, Build):
        record, worked = build.run(context, subject)
        detail = record.wheel.filename
        event.write_to("GITHUB_OUTPUT", f"name={detail}\ndigest=sha256:{record.wheel.sha256}\n")
    elif isinstance(subject, BuilderImage):
        detail, worked = image.run(context, subject)
    elif job.kind == "test":
        worked, detail = test.run(context, subject, again=again), ", ".join(context.keys.suites(subject))
    else:
        worked = publish.run(context, subject)
        detail = context.index.install_line(str(context.plan.first_channel(subject)), subject.id)
    return Outcome(job, "done" if worked else "reused", detail)


def _epitaph(context: Context, job: Job, error: Failed) -> Problem:
    steps = Steps(context.plan)
    command = steps.command(*["ci"][: job.kind == "image"], job.kind, job.subject.id)
    if job.kind == "test" and context.event.in_workflow:
        command = f"{steps.command('build', job.subject.id)} && {command}"
    if job.kind in ("build", "test") and context.event.in_workflow:
        variables = {
            "CIGEN_STORE": ".cigen/store",
            **({"CIGEN_COMMITS": context.commits} if context.keys.commits else {}),
        }
        command = f"export {' '.join(f'{name}={shlex.quote(value)}' for name, value in variables.items())}; {command}"
    mend = f"{error.mend}\nTo repeat it locally: {command}".strip()
    return Problem(f"{job.kind} {job.subject.id}: {error.message}", mend=mend)
