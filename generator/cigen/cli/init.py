import json
from typing import BinaryIO

import click

from cigen.cli.options import json_option, load_plan, print_json, project_location, project_options
from cigen.diagnostics import BadInput, printable
from cigen.wording import count


@click.command("init")
@click.option(
    "--preset",
    type=click.Choice(["full", "extensions", "project"]),
    help="The whole stack from source; extensions on the prebuilt torch; or the project in this folder. "
    "[default: project if there is one, and else full]",
)
@click.option(
    "--from",
    "printout",
    type=click.File("rb"),
    help="Match the output of collect_env, torch.__config__.show() or pip list. - is standard input.",
)
@json_option
@project_options
def command(preset: str | None, printout: BinaryIO | None, as_json: bool) -> None:
    """Write a first matrix, for this machine or to match an existing installation.

    \b
    Examples:
      cigen init --preset extensions
      python -m torch.utils.collect_env | cigen init --from -
    """
    from cigen import files
    from cigen.model.reader import SCHEMA_FILE
    from cigen.model.schema import json_schema
    from cigen.onboarding import draft, matching, presets, printouts
    from cigen.render.steps import Steps

    root, matrix = project_location()
    root, is_file = root.resolve(), matrix.suffix.lower() in (".yaml", ".yml")
    path = matrix if is_file else matrix / "stacks.yaml"
    if preset and printout:
        raise BadInput("--preset and --from each choose the stack", "Give one of them.")
    if (root / path).exists() or (not is_file and any((root / matrix).glob("*.[yY]*[mM][lL]"))):
        raise BadInput(f"there is a matrix at {matrix} already", "Edit it, or name another place with -m.")
    if printout:
        chosen = matching.match(root, printouts.read(printout.read(printouts.MAX_BYTES + 1)))
    else:
        chosen = draft.best(root, presets.drafts(root, preset or presets.usual(root)))
    with files.atomic(root / path, overwrite=False) as stream:
        stream.write(chosen.text().encode())
    with files.atomic((root / path).with_name(SCHEMA_FILE)) as stream:
        stream.write(json.dumps(json_schema(), indent=2).encode() + b"\n")

    plan = load_plan()
    if as_json:
        print_json({"file": str(path), "configurations": list(plan.configurations), "notes": chosen.notes})
        return
    steps = [
        ("plan", "lists the configurations and their builds"),
        *[("run", "builds, tests and publishes them here")][: chosen.hardware.is_host],
        ("render", "writes the workflows, once the matrix names a store and an index"),
    ]
    lines = [f"Wrote {path}: {count(len(plan.configurations), 'configuration')}, {count(len(plan.builds), 'build')}."]
    lines += (
        ["", "Not carried over:" if printout else "Note:", *(f"  - {note}" for note in chosen.notes)]
        if chosen.notes
        else []
    )
    lines += [
        "",
        "Read it, and then:",
        *(f"  {Steps(plan).command(name)}{' ' * (6 - len(name))}  # {what}" for name, what in steps),
    ]
    click.echo(printable("\n".join(lines)))
