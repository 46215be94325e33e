"""A Python environment, and how it differs from a release."""

import csv
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from cigen import digests, normalize, process
from cigen.diagnostics import BadInput
from cigen.model.records import Release, Wheel
from cigen.resolve import environments
from cigen.wording import listing

_DESCRIBE = """\
import json, sys, sysconfig
threads = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
print(json.dumps(["%d.%d" % sys.version_info[:2] + threads, sys.path]))
"""


class Difference(NamedTuple):
    name: str
    released: str
    installed: str


@dataclass(frozen=True)
class Target:
    python: str
    version: str
    folders: list[str]
    is_chosen: bool
    """Whether it is named or active, and not merely the first Python on PATH."""

    @classmethod
    def find(cls, named: str | None) -> Self:
        chosen = named or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        program = str(Path(chosen, "bin/python")) if chosen and Path(chosen).is_dir() else chosen or "python3"
        if not (python := shutil.which(program)):
            raise BadInput(f"there is no Python at {program}", "Activate an environment, or name one with --python.")
        try:
            version, folders = json.loads(process.output([python, "-I", "-c", _DESCRIBE]).strip().rpartition("\n")[2])
        except ValueError:
            raise BadInput(f"{python} is not a Python") from None
        return cls(str(Path(python).absolute()), version, folders, bool(chosen))

    def installed(self) -> dict[str, Distribution]:
        """Of two with one name, the one that Python imports."""
        return {canonicalize_name(own.name): own for own in list(distributions(path=self.folders))[::-1] if own.name}


def differences(release: Release, installed: dict[str, Distribution]) -> Iterator[Difference]:
    wheels = {wheel.name: wheel for wheel in release.environment.wheels}
    for name, version in versions(release).items():
        own = installed.get(name)
        if own is None or normalize.number(own.version) != normalize.number(version):
            yield Difference(name, version, own.version if own else "missing")
        elif name in wheels and not _came_from(own, wheels[name]):
            yield Difference(name, version, "another wheel of that version")
        elif name in wheels and (changed := _changed_files(own)):
            yield Difference(name, version, f"changed in {listing(changed, 3)}")


def versions(release: Release) -> dict[str, str]:
    ours = {wheel.name: wheel.version for wheel in release.environment.wheels}
    return ours | dict(map(environments.pinned, release.environment.third_party))


def _came_from(installed: Distribution, wheel: Wheel) -> bool:
    """As far as the installer has noted. From an index it notes nothing, and then the version must do."""
    origin = installed.read_text("direct_url.json")
    if origin is None:
        return True
    hashes = re.findall(r"\b[0-9a-f]{64}\b", origin)  # As the file's hash, or as its folder in the index.
    return wheel.sha256 in hashes if hashes else wheel.filename in unquote(origin)


def _changed_files(installed: Distribution) -> list[str]:
    changed = []
    # Not Distribution.files, which from Python 3.12 leaves out what is gone.
    for name, recorded, *_ in filter(None, csv.reader((installed.read_text("RECORD") or "").splitlines())):
        algorithm, _, digest = recorded.partition("=")
        path = Path(str(installed.locate_file(name)))
        if digest and (not path.is_file() or _digest(path, algorithm) != digest):
            changed.append(name)
    return changed


def _digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as stream:
        return digests.for_wheel(hashlib.file_digest(stream, algorithm).digest()).partition("=")[2]
