"""How far a long transfer has come: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from cigen.diagnostics import is_terminal, note, printable
from cigen.wording import size

_LEAST_BYTES = 64 * 1024**2
_SECONDS_BETWEEN_LINES = 30

Advance = Callable[[int], None]


@contextmanager
def transfer(title: str, total: int) -> Iterator[Advance]:
    """Yields what is to be told of each further number of bytes."""
    if total < _LEAST_BYTES:
        yield lambda _: None
    elif is_terminal():
        from rich import progress
        from rich.console import Console

        name = progress.TextColumn("{task.description}", markup=False)
        columns = (name, progress.BarColumn(), progress.DownloadColumn(True), progress.TimeRemainingColumn())
        with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(printable(title)[:50], total=total)
            yield lambda amount: bar.advance(task, amount)
    else:
        done, told = 0, time.monotonic()

        def advance(amount: int) -> None:
            nonlocal done, told
            done += amount
            if time.monotonic() - told >= _SECONDS_BETWEEN_LINES:
                told = time.monotonic()
                note(f"{title}: {size(done)} of {size(total)}")

        yield advance


def receive(title: str, total: int, chunks: Iterable[bytes], target: BinaryIO) -> None:
    with transfer(title, total) as advance:
        for chunk in chunks:
            advance(target.write(chunk))


class _Counted:
    def __init__(self, stream: BinaryIO, advance: Advance) -> None:
        self._stream = stream
        self._advance = advance

    def read(self, amount: int = -1) -> bytes:
        chunk = self._stream.read(amount)
        self._advance(len(chunk))
        return chunk

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


@contextmanager
def reading(title: str, file: Path) -> Iterator[BinaryIO]:
    """The file, for whoever sends it."""
    with file.open("rb") as stream, transfer(title, file.stat().st_size) as advance:
        yield cast(BinaryIO, _Counted(stream, advance))
