"""Which jobs have work. The others take no runner at all."""

from cigen import digests
from cigen.diagnostics import Failed, warn
from cigen.jobs import baselines, bench, image, publish
from cigen.jobs.context import Context
from cigen.model.records import RunPlan
from cigen.model.workflow import PushTrigger
from cigen.plan import selection
from cigen.plan.build import Build
from cigen.plan.configuration import Configuration
from cigen.plan.jobs import Job, jobs
from cigen.plan.keys import Keys
from cigen.plan.toolchain import BuilderImage
from cigen.render import images
from cigen.store.backend import at_once
from cigen.wording import count, listing


def triggered(context: Context) -> list[Configuration]:
    """The configurations that this run's trigger selects."""
    plan, event = context.plan, context.event
    if not event.trusted:
        return selection.for_pull_request(plan, event.labels)
    push = plan.matrix.triggers.push or PushTrigger()
    if event.name == "schedule":
        schedules = selection.schedules(plan)
        due = [schedule for schedule in schedules if schedule.cron == event.cron] or schedules
        chosen = {c for schedule in due for c in selection.matching(plan, schedule.select, tracked=True)}
        return [c for c in plan.configurations.values() if c in chosen]
    if event.name == "workflow_dispatch":
        event.require_branch(plan.matrix.triggers.trusted_branches)
        return selection.typed(plan, event.inputs.get("select", "").split(";"))
    return selection.matching(plan, push.select)


def with_work(context: Context, configurations: list[Configuration]) -> tuple[list[Job], dict[str, str]]:
    """The jobs, and the name of each generated image that they run in."""

    def has_work(job: Job) -> bool:
        if job.kind == "bench" and isinstance(job.subject, Configuration):
            baselines.pin(context, job.subject)
            # An inconclusive one has succeeded, and is tried again.
            return bool(context.unproven(job.subject)) or not bench.standing(context, job.subject)[1]
        return job.kind != "image" and not has_succeeded(context, job)

    every = jobs(context.plan, configurations, publishing=context.event.trusted)
    todo = [job for job, needed in zip(every, at_once(has_work, every), strict=True) if needed]
    if not context.places.has_shared_store and any(job.toolchain and job.toolchain.image for job in todo):
        raise Failed(
            "containers see neither CIGEN_STORE nor its mount", "Name the store in the matrix, and render again."
        )
    existing = {used: image.existing(context, used) for used in dict.fromkeys(job.image for job in todo) if used}
    lacking = [job for job in every if isinstance(job.subject, BuilderImage) and existing.get(job.subject, "") is None]
    return [*lacking, *todo], {used.id: found or image.name(context, used) for used, found in existing.items()}


def has_succeeded(context: Context, job: Job) -> bool:
    """By what it has left behind."""
    subject = job.subject
    if isinstance(subject, Build):
        return context.record(subject) is not None
    if isinstance(subject, BuilderImage):
        return context.store.image(images.tag(subject)) is not None
    if context.unproven(subject):
        return False
    if job.kind == "bench":
        last, is_done = bench.standing(context, subject)
        return is_done or bool(last and not last.having("slower"))
    return job.kind == "test" or publish.confirm(context, subject)


def fingerprint(keys: Keys, configuration: Configuration) -> str:
    """Equal for two configurations that build, test and time the same."""
    parts: list[object] = [keys.environment(configuration), keys.suites(configuration)]
    if benching := keys.plan.benching.get(configuration.id):
        parts += [keys.benchmarks(configuration), benching.sibling and keys.environment(benching.sibling)]
    return digests.of_data(parts)


def changed_since_last_push(context: Context, todo: list[Job], part: str) -> list[str]:
    """The jobs that an earlier run of this pull request may be doing for a key that nobody wants any more."""

    def key(subject: BuilderImage | Build | Configuration) -> str:
        if isinstance(subject, BuilderImage):
            return images.tag(subject)
        return context.keys.of(subject) if isinstance(subject, Build) else fingerprint(context.keys, subject)

    now = {job.id: key(job.subject) for job in todo}
    # A merge group's jobs are in other concurrency groups than its pull request's.
    earlier = context.store.swap_run_plan(
        f"{context.plan.matrix.output.name}-{context.event.name}{part}", RunPlan(keys=now)
    )
    return [job for job in now if earlier and earlier.keys.get(job, now[job]) != now[job]]


def warn_of_departed(context: Context) -> None:
    """Ids are in people's install lines."""
    for channel in context.plan.matrix.index.channels:
        if gone := [name for name in context.index.backend.folders(channel) if name not in context.plan.configurations]:
            message = f"{count(len(gone), 'configuration')} on {channel} left the matrix: {listing(gone)}"
            warn(message, "They still install, and get no more updates. Tell those who use them.")
