"""CMake or setup.py turns a flag off with a warning and goes on. This reads along, and stops the build right there."""

import re
from collections.abc import Mapping
from pathlib import Path

from cigen import spelling
from cigen.diagnostics import Failed
from cigen.model.recipe import Recipe

_SUMMARY = re.compile(r"--\s+(\w+)\s+:\s*(\w+)")
_WRITTEN = "-- Build files have been written to: "


class Watch:
    """Call it with each line of the build's log."""

    def __init__(self, recipe: Recipe, flags: Mapping[str, str], project: Path) -> None:
        self.project = project
        on = [name for name, value in flags.items() if value == spelling.ON and recipe.flags[name].is_switch]
        self.wanted = {recipe.flags[name].env or name: name for name in on}
        self.signs = {name: re.compile(sign) for name in on if (sign := recipe.flags[name].dropped)}
        self.said: dict[str, str] = {}

    def __call__(self, line: str) -> None:
        line = line.strip()
        for name, sign in self.signs.items():
            if sign.search(line):
                raise _dropped(name, line)
        if summary := _SUMMARY.fullmatch(line):
            self.said[summary[1]] = summary[2]
        elif line.startswith(_WRITTEN):
            self._judge(Path(line.removeprefix(_WRITTEN), "CMakeCache.txt"))

    def _judge(self, file: Path) -> None:
        text = file.read_text(errors="replace") if file.is_file() else ""
        cache = dict(re.findall(r"^(\w+):\w+=(.*)$", text, re.MULTILINE))
        # Vendored projects are configured along the way, and may have options of the same names.
        if Path(cache.get("CMAKE_HOME_DIRECTORY", "/")).resolve() != self.project.resolve():
            return
        for variable, name in self.wanted.items():
            # A summary comes later than the cache, and shows what plain variables hide it.
            value = (cache | self.said).get(variable, spelling.ON)
            if spelling.switch_or_text(value) == spelling.OFF:
                raise _dropped(name, f"{variable} is {value} after configuring.")


def _dropped(name: str, evidence: str) -> Failed:
    mend = f"{evidence}\nThe log above says what is missing. Provide that, or set {name}: false."
    return Failed(f"the build has turned {name} off, and is stopped", mend)
