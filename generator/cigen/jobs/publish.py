"""The publish job: a tested environment becomes a release on the first channel."""

from cigen.diagnostics import Failed, note, warn
from cigen.jobs.context import Context
from cigen.model.records import Environment, Move, Release
from cigen.plan.configuration import Configuration
from cigen.release import criteria
from cigen.release.history import History
from cigen.release.places import OWN_PLACES


def confirm(context: Context, configuration: Configuration) -> bool:
    """Whether the channel is as it should be. If so, an earlier run that is still going must leave it."""
    channel, environment = context.plan.first_channel(configuration), context.environment(configuration)
    if not (channel and environment):
        return False
    index, history = context.index, context.index.history(configuration.id)
    if withdrawal := history.withdrawals(channel).get(environment.release_id):
        pinned = f"{configuration.id}@{environment.release_id}"
        mend = (
            f"A change to it is published as usual. To put this one back: cigen rollback {pinned} --channel {channel}"
        )
        warn(f"{withdrawal.by} took {pinned} off {channel}, so it is not published again", mend)
    elif not index.has(history, channel, environment):
        return False
    if context.event.in_workflow and not index.is_superseded(channel, configuration.id):
        index.claim(channel, configuration.id, environment)
    return True


def run(context: Context, configuration: Configuration) -> bool:
    """Returns whether the channel moved."""
    if not context.event.trusted:
        raise Failed("nothing is published from a pull request", "Merge it: the push then publishes.")
    if context.places.mixes and not context.event.in_workflow:
        raise Failed("wheels from a store of your own are not published to the matrix's index", OWN_PLACES)
    channel, index = context.plan.first_channel(configuration), context.index
    assert channel, "a stack that may not reach the channel has no publish job"
    index.backend.reach()
    for build in context.plan.contents[configuration.id].builds:
        context.require(build)
    environment = context.environment(configuration)
    if (unproven := context.unproven(configuration)) or environment is None:
        message = f"{configuration.id} has not passed {', '.join(unproven)} in this environment"
        raise Failed(message, f"Only what was tested is published. Run: cigen test {configuration.id}")
    if confirm(context, configuration):
        note(f"{configuration.id} stays as it is on {channel}")
        return False
    if index.is_superseded(channel, configuration.id):
        note(f"A later run has published {configuration.id}, and its release stays on {channel}")
        return False
    _publish(context, configuration, channel, environment)
    note(f"Published {configuration.id} to {channel}")
    return True


def _publish(context: Context, configuration: Configuration, channel: str, environment: Environment) -> None:
    index, name = context.index, environment.release_id
    context.store_project_wheels(configuration)
    index.declare()
    context.store.add_index(index.backend.url, index.marker)
    addresses = index.deliver(channel, environment, context.store)
    index.add_release(_release(context, configuration, environment), addresses)
    suites = criteria.suite_states(context.keys, context.store, configuration, environment)

    def decide(history: History) -> Move | None:
        # Copying the wheels takes minutes, in which a manager or a later run may have acted.
        if index.is_superseded(channel, configuration.id) or name in history.withdrawals(channel):
            return None
        index.claim(channel, configuration.id, environment)
        last = history.channels.get(channel)
        if last and (last.release, last.addresses) == (name, addresses):
            return None
        return Move(action="publish", channel=channel, release=name, suites=suites, addresses=addresses)

    index.move(configuration.id, channel, decide)


def _release(context: Context, configuration: Configuration, environment: Environment) -> Release:
    builds = [context.require(build) for build in context.plan.contents[configuration.id].builds]
    built = {record.package: record.wheel.version.partition("+")[0] for record in builds}
    named = [member for member in configuration.members.values() if not member.brought]
    return Release(
        configuration=configuration.id,
        facts=dict(configuration.facts),
        packages={member.name: built.get(member.name, member.version) for member in named},
        environment=environment,
        builds=builds,
    )
