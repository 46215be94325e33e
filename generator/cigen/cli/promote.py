import click

from cigen.cli.options import (
    choice_options,
    complete_later_channels,
    github_options,
    json_option,
    load_plan,
    project_options,
    reason_option,
)
from cigen.diagnostics import BadInput, note


@click.command("promote")
@choice_options
@click.option(
    "--to",
    "channel",
    required=True,
    metavar="CHANNEL",
    shell_complete=complete_later_channels,
    help="The channel to promote to.",
)
@click.option("--dry-run", is_flag=True, help="Show the change, and the command that makes exactly that one.")
@click.option("--ready", is_flag=True, help="Leave out what is blocked. Without it, one blocked release stops all.")
@click.option("--waive", multiple=True, metavar="CRITERION", help="Overrule a criterion. The history records it.")
@reason_option
@github_options
@json_option
@project_options
def command(
    ids: tuple[str, ...],
    selectors: tuple[str, ...],
    everything: bool,
    channel: str,
    dry_run: bool,
    ready: bool,
    waive: tuple[str, ...],
    reason: str,
    via_github: bool,
    repository: str | None,
    as_json: bool,
) -> None:
    """Move whole releases from the channel before to this one, if they meet its criteria.

    An id means what the channel before has now. ID@RELEASE means exactly that release.

    \b
    Examples:
      cigen promote --all --to stable --dry-run
      cigen promote train-x86-a100-cu130-py312 --to stable
    """
    from cigen.cli import managing
    from cigen.jobs import event
    from cigen.jobs.context import Context
    from cigen.release.promotion import Desk
    from cigen.render.steps import Steps
    from cigen.report.desk import promotion_arguments

    managing.require_choice(ids, selectors, everything)
    managing.require_trust()
    context = Context(load_plan(warnings=False), event.current())
    desk = Desk(context.keys, context.places, channel, waive, reason)
    if via_github and dry_run:
        raise BadInput("the workflow shows its own dry run, and then waits for approval", "Leave out --dry-run.")
    if via_github:
        inputs = {"select": managing.as_input(ids, selectors), "channel": channel, "reason": reason}
        inputs |= {"waive": ",".join(waive), "ready": str(ready).lower()}
        managing.via_github("promote", repository, inputs, as_json=as_json)
        return
    able = managing.promote(desk, desk.propose(ids, selectors), ready=ready, dry_run=dry_run, as_json=as_json)
    if dry_run and (moving := [proposal for proposal in able if not proposal.is_there]):
        note(f"\nTo promote exactly this:\n  {Steps(context.plan).command(*promotion_arguments(desk, moving))}")
