"""What a configuration's benchmarks are compared with: a release, another configuration, or the official wheels."""

from dataclasses import dataclass, field

from cigen import digests, spelling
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
    if not _official(configuration):
        return None
    return Baseline(configuration.python, context.store.environment(_inputs(configuration)))


def freeze(installation: Installation, configuration: Configuration) -> Environment:
    context = installation.context
    if sibling := context.plan.benching[configuration.id].sibling:
        return installation.environment_of(sibling)
    python, wanted = installation.venv.python, []
    for requirement in _official(configuration):
        try:
            uv.resolve([requirement], "--no-deps", "--only-binary", ":all:", "--python", python)
            wanted.append(requirement)
        except Unresolvable:
            note(f"The index has no wheel of {requirement}, so the baseline goes without it")
    frozen = environments.freeze({}, {}, [*wanted, *configuration.stack.requirements], python)
    return context.store.add_environment(_inputs(configuration), frozen)


def _served(context: Context, configuration: Configuration, channel: str) -> Release | None:
    name = context.index.history(configuration.id).serves(channel)
    return context.index.release(configuration.id, name) if name else None


def _official(configuration: Configuration) -> list[str]:
    """Only names that are known to be the makers' own on the index. Any other may be a stranger's."""
    return [
        f"{(member.source and member.source.sdist) or member.name}=={member.version}"
        for member in configuration.members.values()
        if spelling.number(member.version) and (member.recipe.official or (member.source and member.source.sdist))
    ]


def _inputs(configuration: Configuration) -> str:
    facts = [
        _official(configuration),
        configuration.stack.requirements,
        configuration.python,
        configuration.runner.arch,
    ]
    return digests.of_data(["official", *facts])
