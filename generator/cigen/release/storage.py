"""Where the store and the index are: in the environment, in the matrix, or else in the project."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cigen import ci_system, digests, process
from cigen.diagnostics import Failed
from cigen.model.matrix import Matrix
from cigen.model.storage import is_shared, scheme
from cigen.plan.worktree import git
from cigen.release.index import Index
from cigen.store import backend, s3_login
from cigen.store.store import Store

OWN_STORAGE_HINT = "To work apart from the team: export CIGEN_STORE=.cigen/store CIGEN_INDEX=.cigen/index"


@dataclass(frozen=True)
class Storage:
    root: Path
    matrix: Matrix
    in_workflow: bool = False
    scratch: str | None = None
    """For an untrusted run, the name of its part of the per-PR storage."""
    matrix_path: Path = Path("matrix")
    is_trial: bool = False
    """Whether it writes where no other command reads, so that nothing can be published from there."""

    @cached_property
    def repository(self) -> str | None:
        """OWNER/NAME, the same in a workflow and in a clone."""
        url = ci_system.current().repository or ""
        with suppress(process.CommandFailed):
            url = url or git(self.root, "remote", "get-url", "origin").strip()
        name = re.search(r"([\w.-]+/[\w.-]+?)(\.git)?/?$", url)
        return name[1].lower() if name else None

    @cached_property
    def project(self) -> str:
        """What this matrix's records are marked with, where several share a store."""
        matrix = os.path.relpath(self.root / self.matrix_path, self.root)
        if not is_shared(self._store_url):
            return matrix
        return f"{self.repository or self.root}:{matrix}"

    def is_private(self, where: backend.Backend) -> bool:
        """Whether a store or an index lies inside the project, so that no other one uses it."""
        return Path(where.url).is_relative_to(self.root)

    @property
    def _store_url(self) -> str:
        settings = self.matrix.store
        return self._url("store", settings.url if settings else None)

    @property
    def can_ask_store(self) -> bool:
        """Whether a command that only explains should try. Without credentials, S3 takes long to say no."""
        return scheme(self._store_url) != "s3" or s3_login.is_at_hand()

    @property
    def has_shared_store(self) -> bool:
        settings = self.matrix.store
        return settings is not None and self._store_url == settings.url and is_shared(settings.url)

    @property
    def has_shared_index(self) -> bool:
        declared = self.matrix.index.url
        return self._url("index", declared) == declared and is_shared(declared or "")

    @property
    def is_local(self) -> bool:
        """Whether the store, the index and the compiler cache are all this checkout's own."""
        urls = (self._store_url, self._url("index", self.matrix.index.url))
        return not any(map(is_shared, urls)) and not self.matrix.cache.remote

    @property
    def mixes_own_and_shared(self) -> bool:
        """Whether the index is the team's and the store is not."""
        is_teams_store = self.has_shared_store or (self.matrix.store is None and is_shared(self._store_url))
        return self.has_shared_index and not is_teams_store

    @cached_property
    def store(self) -> Store:
        trusted = backend.connect(self._store_url, self.root, self.matrix.store)
        if self.is_trial and not self.scratch:  # Not the per-PR storage: a pull request could plant a wheel there.
            return Store(trusted, trusted.below(self.trials), self.project)
        return Store(trusted, self.scratch_backend.below(self.scratch) if self.scratch else None, self.project)

    @property
    def trials(self) -> str:
        """The store's folder for what `bisect` makes."""
        return f"trials/{digests.of_data(self.project)[:16]}"

    @property
    def scratch_backend(self) -> backend.Backend:
        """What holds the parts of all pull requests."""
        settings = self.matrix.store
        if settings and settings.scratch and self._store_url == settings.url:
            return backend.connect(settings.scratch, self.root, settings)
        return backend.connect(self._store_url, self.root, settings).below("scratch")

    @cached_property
    def index(self) -> Index:
        settings = self.matrix.index
        url = self._url("index", settings.url)
        if settings.url and url != settings.url:
            settings = settings.model_copy(update={"public_url": None, "server": None})  # They are the other one's.
        return Index(backend.connect(url, self.root, settings), settings)

    def _url(self, name: str, declared: str | None) -> str:
        url = os.environ.get(f"CIGEN_{name.upper()}") or declared or f".cigen/{name}"
        if self.in_workflow and not is_shared(url):
            raise Failed(
                f"the runners share no {name}: {url} would be lost with this job's checkout",
                f"In the matrix, set {name} to a directory that all runners mount or to s3://bucket/prefix.\n"
                f"Or set CIGEN_{name.upper()} in the runners' environment.",
            )
        return url
