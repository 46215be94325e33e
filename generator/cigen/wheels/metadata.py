"""What a wheel says of itself."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from cigen import digests
from cigen.diagnostics import Failed
from cigen.model.records import Wheel


@contextmanager
def reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, InvalidWheelFilename) as error:
        raise Failed(f"{file.name} is no wheel: {error}") from None


def open_wheel(file: Path) -> zipfile.ZipFile:
    with reading(file):
        parse_wheel_filename(file.name)
        return zipfile.ZipFile(file)


def version(file: Path) -> Version:
    return parse_wheel_filename(file.name)[1]


def dist_info(archive: zipfile.ZipFile) -> str:
    names = set(archive.namelist())
    folders = {name.partition("/")[0] for name in names if name.partition("/")[0].endswith(".dist-info")}
    if len(folders) != 1 or not {f"{min(folders)}/METADATA", f"{min(folders)}/WHEEL"} <= names:
        name = Path(str(archive.filename)).name
        raise Failed(f"{name} is no wheel: it needs one .dist-info folder with METADATA and WHEEL")
    return folders.pop()


def core(file: Path) -> bytes:
    """Its METADATA."""
    with open_wheel(file) as archive:
        return archive.read(f"{dist_info(archive)}/METADATA")


def describe(file: Path) -> Wheel:
    requires_python = BytesHeaderParser().parsebytes(core(file))["Requires-Python"]
    name, version, _, _ = parse_wheel_filename(file.name)
    return Wheel(
        name=name,
        version=str(version),
        filename=file.name,
        sha256=digests.of_file(file),
        size=file.stat().st_size,
        requires_python=requires_python,
    )
