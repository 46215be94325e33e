import click

from cigen.cli.options import json_option, load_plan, print_json, project_options
from cigen.diagnostics import Failed, show
from cigen.wording import count


@click.command("render")
@click.option("--check", is_flag=True, help="Write nothing. Print the difference, and fail if there is one.")
@json_option
@project_options
def command(check: bool, as_json: bool) -> None:
    """Write the workflows, and remove those that the matrix no longer needs.

    \b
    Example:
      cigen render --check
    """
    from cigen.render import output, placement
    from cigen.render.steps import Steps

    plan = load_plan()
    rendered = output.render(plan)
    files = rendered.files
    changes = placement.changes(plan, files)
    if not check:
        show(rendered.warnings)
        placement.apply(plan.root, changes)
    if as_json:
        changed = [{"path": change.path, "removed": change.new is None} for change in changes]
        print_json({"files": sorted(files), "changed": changed})
    elif not changes:
        click.echo(f"{count(len(files), 'file')} up to date.")
    elif check:
        click.echo("".join(change.diff() for change in changes), nl=False)
    else:
        click.echo("\n".join(f"{'Removed' if c.new is None else 'Wrote'} {c.path}" for c in changes))
    if check and changes:
        mend = f"Run this, and commit the result: {Steps(plan).command('render')}"
        raise Failed(f"{count(len(changes), 'generated file')} out of date", mend)
