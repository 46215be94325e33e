"""Timings need the machine to themselves."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from filelock import FileLock, Timeout

from cigen import process
from cigen.diagnostics import listing, note
from cigen.machine import workspace
from cigen.machine.compilers import Unfit

T = TypeVar("T")

_PATIENCE = 15 * 60
_PAUSE = 5


@contextmanager
def turn() -> Iterator[None]:
    """One bench job at a time, among those that see this folder."""
    lock = FileLock(workspace.home() / "cigen-bench.lock", mode=0o666)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        note("Waiting for another bench job on this machine")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def undisturbed(measure: Callable[[], T], *, has_gpus: bool) -> T:
    """Measured with no other process on the GPUs before or after. A container's lock would not show those."""
    deadline = time.monotonic() + _PATIENCE
    while has_gpus:
        if not (others := _gpu_processes()):
            found = measure()
            if not (others := _gpu_processes()):
                return found
        if time.monotonic() > deadline:
            raise Unfit(f"the GPU is shared with {listing(others)}", "Give this runner a GPU of its own.")
        note(f"Waiting, since the GPU is in use by {listing(others)}")
        time.sleep(_PAUSE)
    return measure()


def _gpu_processes() -> list[str]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")  # nvidia-smi ignores it.
    command = [
        "nvidia-smi",
        "--query-compute-apps=pid",
        "--format=csv,noheader",
        *([f"--id={visible}"] if visible else []),
    ]
    return [f"process {line.strip()}" for line in process.output(command, timeout=60).splitlines() if line.strip()]
