"""What a Python project declares of itself."""

import tomllib
from pathlib import Path
from typing import NamedTuple

from cigen.diagnostics import Invalid

_LEGACY_TOOLS = ["setuptools>=40.8.0"]  # What PEP 517 assumes of a project that names none.


class Declared(NamedTuple):
    name: str | None
    build_tools: list[str]


def is_project(folder: Path) -> bool:
    return (folder / "pyproject.toml").is_file() or (folder / "setup.py").is_file()


def read(folder: Path) -> Declared:
    file = folder / "pyproject.toml"
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise Invalid(f"pyproject.toml is not valid: {error}") from None
    project, build = (document.get(table, {}) for table in ("project", "build-system"))
    if not isinstance(project, dict) or not isinstance(build, dict):
        raise Invalid("pyproject.toml is not valid: project and build-system must be tables")
    name, tools = project.get("name"), build.get("requires", _LEGACY_TOOLS)
    if not isinstance(tools, list) or not all(isinstance(tool, str) for tool in tools):
        raise Invalid("pyproject.toml is not valid: build-system.requires must be a list of strings")
    return Declared(str(name) if name else None, list(tools))
