import click

from cigen.cli.options import ids_argument, json_option, project_options, select_option


@click.command("bench")
@ids_argument
@select_option
@click.option("--again", is_flag=True, help="Measure even if the store has a verdict.")
@json_option
@project_options
def command(ids: tuple[str, ...], selectors: tuple[str, ...], again: bool, as_json: bool) -> None:
    """Time tested configurations against their baselines, and fail on a slowdown.

    \b
    Example:
      cigen bench train-x86-a100-cu130-py312
    """
    from cigen.cli.working import work

    work(["bench"], ids, selectors, as_json=as_json, again=again)
