"""What a configuration's benchmarks are compared with: a release, another configuration, or the official wheels."""

from dataclasses import dataclass, field

from cigen import digests
from cigen.diagnostics import note
from cigen.jobs.context import Context
from cigen.jobs.installation import Installation
from cigen.model.records import BuildRecord, ChannelState, Environment, Release
from cigen.plan.configuration import Configuration
from cigen.resolve import environments, uv
from cigen.resolve.uv import Unresolvable


@dataclass(frozen=True)
class Baseline:
    python: str
    environment: Environment | None
    """None until a job has frozen it."""
    builds: list[BuildRecord] = field(default_factory=list)


def pin(context: Context, configuration: Configuration) -> None:
    """Tell the run's other jobs what the channel has. GPU runners need not reach the index, and it may move."""
    if channel := context.plan.benching[configuration.id].channel:
        context.store.add_channel_state(
            configuration.id, ChannelState(release=_served(context, configuration, channel))
        )


def find(context: Context, configuration: Configuration) -> Baseline | None:
    """None if there is nothing to compare with."""
    benching = context.plan.benching[configuration.id]
    if sibling := benching.sibling:
        builds = filter(None, map(context.record, context.plan.contents[sibling.id].builds))
        return Baseline(sibling.python, context.environment(sibling), list(builds))
    if benching.channel:
        pinned = context.store.channel_state(configuration.id) if context.event.in_workflow else None
        release = pinned.release if pinned else _served(context, configuration, benching.channel)
        return Baseline(release.facts["python"], release.environment, release.builds) if release else None
    return Baseline(configuration.python, context.store.environment(str(inputs(context, configuration))))


def freeze(installation: Installation, configuration: Configuration) -> Environment:
    context = installation.context
    benching = context.plan.benching[configuration.id]
    if benching.sibling:
        return installation.environment_of(benching.sibling)
    python, wanted = installation.venv.python, []
    for requirement in benching.official:
        try:
            uv.resolve([requirement], "--no-deps", "--only-binary", ":all:", "--python", python)
            wanted.append(requirement)
        except Unresolvable:
            note(f"The index has no wheel of {requirement}, so the baseline goes without it")
    frozen = environments.freeze({}, {}, [*wanted, *configuration.stack.requirements], python)
    return context.store.add_environment(str(inputs(context, configuration)), frozen)


def _served(context: Context, configuration: Configuration, channel: str) -> Release | None:
    name = context.index.history(configuration.id).serves(channel)
    return context.index.release(configuration.id, name) if name else None


def inputs(context: Context, configuration: Configuration) -> str | None:
    """What the store keeps the environment of the official wheels under, if those are the baseline."""
    benching = context.plan.benching.get(configuration.id)
    if not (benching and benching.official):
        return None
    facts = [benching.official, configuration.stack.requirements, configuration.python, configuration.runner.arch]
    return digests.of_data(["official", *facts])
