import click

from cigen.cli.options import ids_argument, json_option, load_places, print_json, project_options


@click.command("history")
@ids_argument
@json_option
@project_options
def command(ids: tuple[str, ...], as_json: bool) -> None:
    """List who published, promoted and rolled back what, when and why.

    \b
    Example:
      cigen history train-x86-a100-cu130-py312
    """
    from cigen.report import desk

    index = load_places().index
    index.backend.reach()
    histories = list(map(index.published, ids)) if ids else index.histories()
    print_json(desk.history_json(histories)) if as_json else click.echo(desk.history_text(histories))
