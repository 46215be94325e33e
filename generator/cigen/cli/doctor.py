import click

from cigen.cli.options import complete_runners, json_option, load_plan, print_json, project_options, repository_option
from cigen.diagnostics import Failed, redact
from cigen.wording import count


@click.command("doctor")
@click.argument("runner", required=False, shell_complete=complete_runners)
@click.option("--github", is_flag=True, help="Check the repository's runners, secrets and protections instead.")
@repository_option
@json_option
@project_options
def command(runner: str | None, github: bool, repository: str | None, as_json: bool) -> None:
    """Check this machine against its RUNNER in the matrix, or the repository against its workflows.

    \b
    Examples:
      cigen doctor x86-a100
      GITHUB_TOKEN=$(gh auth token) cigen doctor --github
    """
    from cigen.report import tables

    plan = load_plan()
    if github:
        from cigen.github import client
        from cigen.onboarding import repository as settings

        name = client.repository_name(plan.root, repository)
        findings = settings.examine(plan, name)
    else:
        from cigen.jobs.context import Context
        from cigen.jobs.event import Event
        from cigen.onboarding import machine

        context = Context(plan, Event())
        name = machine.runner_name(context, runner)
        findings = list(machine.examine(context, name))
    if as_json:
        listed = [{key: redact(value) for key, value in vars(finding).items()} for finding in findings]
        print_json({"of": name, "findings": listed})
    else:
        rows = [(f.subject, f.state, f"{f.detail}\n{f.mend}".strip()) for f in findings]
        click.echo(tables.table(rows, name, "state", ""))
    if problems := sum(finding.state == "problem" for finding in findings):
        raise Failed(f"{name} has {count(problems, 'problem')}")
