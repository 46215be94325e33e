from pathlib import Path
from typing import Any

import click

from cigen.cli.options import json_option, known_recipes, load_places, print_json, project_options, wheel_type
from cigen.diagnostics import BadInput


@click.command("compare")
@click.argument("names", nargs=2, metavar="A B")
@json_option
@project_options
def command(names: tuple[str, str], as_json: bool) -> None:
    """Show how two wheels or two releases differ: flags, libraries, compilers and GPU targets.

    A release is ID@CHANNEL or ID@RELEASE.

    \b
    Examples:
      cigen compare ours/torch-*.whl official/torch-*.whl
      cigen compare train-x86-a100-cu130-py312@stable train-x86-a100-cu130-py312@staging
    """
    from cigen.release import ingredients
    from cigen.report import tables
    from cigen.wheels import inspection

    first, second = ("@" in name and not name.endswith(".whl") for name in names)
    if first != second:
        raise BadInput(
            "a wheel cannot be compared with a release", "Get the release's wheels with cigen export --with-wheels."
        )
    if first:
        index = load_places().index
        releases = [index.named(name)[0] for name in names]
        differences = ingredients.differences(*(ingredients.of(r.environment, r.builds) for r in releases))
    else:
        differences = list(inspection.differences(*(_of_wheel(wheel_type(name)) for name in names)))
    if as_json:
        print_json({"differences": tables.differences_json(differences)})
    elif differences:
        rows = [(name, "\n".join(a), "\n".join(b)) for name, a, b in differences]
        click.echo(tables.table(rows, "ingredient", "only A", "only B"))
    else:
        click.echo("Their ingredients are the same.")


def _of_wheel(wheel: Path) -> dict[str, Any]:
    from cigen.wheels import contents, inspection

    with contents.unpacked(wheel) as files:
        return inspection.ingredients(files, inspection.recipe_of(files, known_recipes()))
