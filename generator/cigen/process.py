"""Other programs: run with a live log, or asked for their output."""

import os
import selectors
import shlex
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cigen.diagnostics import Failed, note, redact, secret_values
from cigen.wording import duration

Command = Sequence[str | Path]

_TAIL_LINES = 25
_LONGEST_LINE = 1 << 16
_GRACE_SECONDS = 5
_SILENCE_SECONDS = 120


class CommandFailed(Failed):
    """A program ended badly. `tail` holds its last lines."""

    def __init__(self, message: str, tail: str, exit_status: int | None = None) -> None:
        super().__init__(message, tail)
        self.exit_status = exit_status
        self.tail = tail


def shell(script: str) -> list[str]:
    """For commands that the user wrote, and for nothing else."""
    return ["bash", "-eo", "pipefail", "-c", script]


def output(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float | None = None,
) -> str:
    try:
        done = subprocess.run(command, cwd=cwd, env=env, input=stdin.encode(), capture_output=True, timeout=timeout)
    except (FileNotFoundError, PermissionError) as error:
        raise _not_started(command, error) from None
    except subprocess.TimeoutExpired:
        raise CommandFailed(f"{_title(command)} gave no answer in {timeout:g} s", "") from None
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace").strip().splitlines()
        raise CommandFailed(_ending(_title(command), done.returncode), redact("\n".join(said[-_TAIL_LINES:])))
    return os.fsdecode(done.stdout)


def run(
    command: Command,
    *,
    title: str = "",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    watch: Callable[[str], None] | None = None,
    quiet: bool = False,
) -> None:
    """Run a program, passing its output to standard error as it comes. Nothing it started outlives it."""
    title = title or _title(command)
    try:
        child = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (FileNotFoundError, PermissionError) as error:
        raise _not_started(command, error) from None
    secrets = secret_values()
    tail: deque[str] = deque(maxlen=_TAIL_LINES)
    with child:
        try:
            for raw in _lines(child, title, timeout):
                line = redact(raw.decode(errors="replace").rstrip(), secrets)
                tail.append(line[:500])
                if not quiet:
                    print(line, file=sys.stderr, flush=True)
                if watch:
                    watch(line)
        except TimeoutError:
            raise CommandFailed(f"{title} ran past its limit of {timeout:g} s", "\n".join(tail)) from None
        finally:
            _end_group(child)
    if child.returncode:
        raise CommandFailed(_ending(title, child.returncode), "\n".join(tail), child.returncode)


def _lines(child: "subprocess.Popen[bytes]", title: str, timeout: float | None) -> Iterator[bytes]:
    assert child.stdout
    started = heard = time.monotonic()
    deadline = started + (timeout or float("inf"))
    pending = b""
    with selectors.DefaultSelector() as waiting:
        waiting.register(child.stdout, selectors.EVENT_READ)
        while True:
            if time.monotonic() > deadline:
                raise TimeoutError
            # The pipe's end is not the child's: a daemon may hold it open, or the child may close it.
            ended = child.poll() is not None
            chunk = os.read(child.stdout.fileno(), 1 << 20) if waiting.select(0 if ended else 0.2) else None
            if chunk:
                heard = time.monotonic()
            elif time.monotonic() - heard > _SILENCE_SECONDS:  # One CUDA file can take half an hour.
                heard = time.monotonic()
                note(f"Still waiting for {title}, after {duration(heard - started)}")
            *lines, pending = (pending + (chunk or b"")).split(b"\n")
            yield from lines
            if pending and (ended or len(pending) > _LONGEST_LINE):
                yield pending
                pending = b""
            if ended:
                return
            if chunk == b"":
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.2)


def _end_group(child: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
        os.killpg(child.pid, signal.SIGKILL)


def _title(command: Command) -> str:
    return f"`{shlex.join([Path(command[0]).name, *map(str, command[1:3])])}`"


def _ending(title: str, status: int) -> str:
    if status in (-signal.SIGKILL, 128 + signal.SIGKILL):
        return f"{title} was killed, which usually means that memory ran out"
    if status < 0:
        return f"{title} was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"{title} exited with status {status}"


def _not_started(command: Command, error: OSError) -> CommandFailed:
    return CommandFailed(f"cannot run {command[0]}: {error.strerror}", "Install it, and put it on PATH.")
