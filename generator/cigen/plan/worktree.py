"""The files of the project, as git sees them."""

import itertools
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cigen import digests, process
from cigen.diagnostics import BadInput
from cigen.model.source import Source

# Editing these must not rebuild a wheel. The build does not see them, so its key stays true.
LEFT_OUT = ("/docs/", "/doc/", "/tests/", "/benchmarks/", "/.github/", "/README*", "/CHANGELOG*", "/CONTRIBUTING*")

_NEVER = {".git", ".cigen", "__pycache__"}
_SUBMODULE_MODE = "160000"
_LONGEST_SCRIPT = 64 * 1024
_LONGEST_NAME = 250

GIT = ("git", "-c", "safe.directory=*")  # In a container the checkout belongs to another user.


def git_env() -> dict[str, str]:
    """In a hook, git's variables name another tree."""
    return {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}


def git(folder: Path, *arguments: str | Path, env: dict[str, str] | None = None) -> str:
    return process.output([*GIT, *arguments], cwd=folder, env=git_env() | (env or {}))


class Worktree:
    def __init__(self, root: Path, own: Iterable[Path]) -> None:
        """`own` are cigen's files and folders, which are never part of a source."""
        self.root = root
        self._own = [path.relative_to(root).as_posix() for path in own if path.is_relative_to(root) and path != root]
        self._listed: dict[str, list[str]] = {}
        self._sources: dict[Source, dict[str, str]] = {}
        self._digests: dict[Path, str] = {}
        self._copies: dict[Path, Path] = {}
        self._snapshot: Path | None = None
        self._lock = threading.Lock()

    @contextmanager
    def snapshot(self, parent: Path) -> Iterator[None]:
        """Meanwhile each file is copied when it is first hashed, so that an edit cannot come between key and use."""
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="cigen-files-", dir=parent) as folder:
            self._snapshot = Path(folder)
            self._digests.clear()
            try:
                yield
            finally:
                self._snapshot, self._copies = None, {}

    def pinned(self, file: Path) -> Path:
        """The copy to hash and to use, or outside a snapshot the file itself."""
        with self._lock:
            if self._snapshot and file not in self._copies:
                folder = self._snapshot / str(len(self._copies))
                folder.mkdir()
                self._copies[file] = Path(shutil.copy(file, folder))
        return self._copies.get(file, file)

    def under(self, path: str) -> list[str]:
        """The files at or below `path` that git tracks or does not ignore, relative to the root."""
        if path not in self._listed:
            self._listed[path] = self._list(self.root / path, lambda folder: False)
        return self._listed[path]

    def _list(self, top: Path, skips: Callable[[Path], bool]) -> list[str]:
        names = {
            file.relative_to(self.root).as_posix()
            for file in ([top] if top.is_file() else _listed(self.root, top, skips))
        }
        return sorted(name for name in names if not self._is_own(name))

    def _is_own(self, name: str) -> bool:
        return bool(_NEVER & set(name.split("/"))) or any(f"{name}/".startswith(f"{own}/") for own in self._own)

    def of_source(self, source: Source) -> dict[str, str]:
        """A path source's files: for each name inside the source, its name in the project."""
        assert source.path
        if source in self._sources:
            return self._sources[source]
        from pathspec import GitIgnoreSpec  # Only keys need it, and render has none.

        wanted = GitIgnoreSpec.from_lines(source.include or ["*"]).match_file
        unwanted = GitIgnoreSpec.from_lines([*(() if source.include else LEFT_OUT), *source.exclude]).match_file
        top = self.root / source.path
        listed = self._list(top, lambda folder: unwanted(os.path.relpath(folder, top) + "/"))
        inside = {os.path.relpath(name, source.path): name for name in listed}
        self._sources[source] = files = {k: v for k, v in inside.items() if wanted(k) and not unwanted(k)}
        if not files:
            hint = "Is it ignored by git, or narrowed to nothing by include and exclude?"
            raise BadInput(f"the source at {source.path} has no files", hint)
        return files

    def digests_of(self, source: Source) -> dict[str, str]:
        return {name: self.digest(self.root / path) for name, path in self.of_source(source).items()}

    def digest(self, file: Path) -> str:
        """A file's content and, as git does, whether it is executable."""
        if file not in self._digests:
            copy = self.pinned(file)
            self._digests[file] = digests.of_file(copy) + ("x" if copy.stat().st_mode & 0o100 else "")
        return self._digests[file]

    def named_by(self, script: str) -> list[str]:
        """The project's files that a shell script names, and those that they name in their turn."""
        names: set[str] = set()
        waiting = [(script, ".")]
        for text, folder in waiting:
            for name in sorted(self._named_in(text, folder) - names):
                names.add(name)
                copy = self.pinned(self.root / name)
                if copy.stat().st_size <= _LONGEST_SCRIPT and b"\0" not in (content := copy.read_bytes()):
                    waiting.append((os.fsdecode(content), os.path.dirname(name)))  # noqa: PTH120
        return sorted(names)

    def _named_in(self, text: str, folder: str) -> set[str]:
        names = set()
        for cd, word in re.findall(r"(\bcd +\S*?)?([\w./@+-]+)", re.sub(r"(?m)(^|\s)#.*", "", text)):
            # What stands before the first slash may be a variable, as in $PWD/ci/env.sh.
            for start, rest in itertools.product({".", folder}, {word, word.partition("/")[2]}):
                path = os.path.normpath(os.path.join(start, rest))  # noqa: PTH118
                if len(path) > _LONGEST_NAME or path == "." or path.startswith(("/", "..")):
                    continue
                file = self.root / path
                # A bare word that happens to name a folder, as in `module load cuda`, is not a path.
                is_meant = file.is_file() or (file.is_dir() and (cd or "/" in word) and rest not in ("", "."))
                if is_meant and file.resolve().is_relative_to(self.root):
                    names.update(self.under(path))
        return names


def _listed(root: Path, folder: Path, skips: Callable[[Path], bool], depth: int = 0) -> Iterator[Path]:
    """Links are followed, since a build's copy must hold what they point to."""
    real = folder.resolve()
    if depth > 8 or not real.is_relative_to(root):
        reason = "leads in a circle" if depth > 8 else "leads out of the project"
        raise BadInput(f"the link {os.path.relpath(folder, root)} {reason}", "Remove it, or have git ignore it.")
    for name, is_submodule in _git_entries(root, real):
        entry = folder / name
        if (is_submodule or entry.is_dir()) and skips(entry):
            continue
        if is_submodule and not any(entry.glob("*")):
            message = f"the submodule {entry.relative_to(root)} is not checked out"
            raise BadInput(message, "Run: git submodule update --init --recursive")
        if entry.is_dir():
            yield from _listed(root, entry, skips, depth + 1)
        elif entry.is_file():
            yield entry


def _git_entries(root: Path, folder: Path) -> list[tuple[str, bool]]:
    untracked = ("ls-files", "-z", "--others", "--exclude-standard")
    if any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        try:
            staged = git(folder, "ls-files", "-z", "--stage").split("\0")
            others = git(folder, *untracked)
        except process.CommandFailed as error:
            raise BadInput(f"git cannot list the files in {os.path.relpath(folder, root)}", error.tail) from None
    else:
        # No repository, as after an export. An empty one beside it still honours .gitignore.
        with tempfile.TemporaryDirectory() as empty:
            git(root, "init", "--quiet", "--bare", empty)
            staged, others = [], git(folder, f"--git-dir={empty}", f"--work-tree={root}", *untracked)
    entries = [(line.partition("\t")[2], line.startswith(_SUBMODULE_MODE)) for line in staged]
    return [entry for entry in (*entries, *((name, False) for name in others.split("\0"))) if entry[0].strip("./")]
