"""Runs rendered workflows, unedited, with act in a network that has only loopback."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from rig import github
from rig.tools import need

REPOSITORY = "team/wheels"


@dataclass
class Run:
    status: int
    results: dict
    """By job id, for the jobs that ran. act skips a job whose label it lacks, and still exits with 0."""
    logs: dict

    @property
    def log(self):
        return "\n".join(f"[{job}]\n{text[-3000:]}" for job, text in self.logs.items())

    def ran(self, *kinds):
        return {job for job in self.results if job.partition("-")[0] in kinds}

    def failed(self):
        return {job for job, result in self.results.items() if result != "success"}


def pull_request(base, number=7, fork=False, labels=()):
    head = {"repo": {"full_name": "stranger/wheels" if fork else REPOSITORY}}
    details = {"number": number, "base": {"sha": base}, "head": head, "labels": [{"name": name} for name in labels]}
    return {"number": number, "pull_request": details}


class Act:
    def __init__(self, network, folder):
        assert network.prefix, "act must not see a real network"
        self.network = network
        self.folder = folder
        self.store, self.index = folder / "store", folder / "index"
        self.env = {"CIGEN_STORE": self.store, "CIGEN_INDEX": self.index}
        self.secrets = {"GITHUB_TOKEN": github.TOKEN}
        self.api, self.github = network.github()
        self.runs = 0

    def run(
        self, project, event, payload=None, *options, labels=("self-hosted", "ubuntu-latest"), workflow="cigen.yml"
    ):
        self.runs += 1
        event_file = self.folder / "event.json"
        event_file.write_text(json.dumps(payload or {}))
        facts = {"GITHUB_API_URL": self.api, "GITHUB_REPOSITORY": REPOSITORY, "GITHUB_RUN_ID": self.runs}
        command = [
            *(*self.network.prefix, need("act"), event, "--json", "--eventpath", event_file, "--action-offline-mode"),
            *("--no-cache-server", "--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
            *("--container-daemon-socket", "-", "--action-cache-path", self.folder / "act"),
            *(f"--platform={label}=-self-hosted" for label in labels),
            *(f"--env={name}={value}" for name, value in (facts | self.env).items()),
            *(f"--secret={name}={value}" for name, value in self.secrets.items()),
            *([f"--workflows=.github/workflows/{workflow}"] if event == "workflow_dispatch" else []),
            *options,
        ]
        env = os.environ | {
            "ACT_DISABLE_VERSION_CHECK": "1",
            "DOCKER_HOST": f"unix://{self.folder}/none.sock",
            "XDG_CONFIG_HOME": str(self.folder / "config"),
            "PATH": runner_path(self.folder / "bin"),
        }
        done = subprocess.run(list(map(str, command)), cwd=project.root, env=env, capture_output=True, text=True)
        run = Run(done.returncode, {}, {})
        for line in (done.stdout + done.stderr).splitlines():
            entry = json.loads(line) if line.startswith("{") else {"msg": line}
            job = entry.get("jobID", "act")
            run.logs[job] = run.logs.get(job, "") + entry.get("msg", "").rstrip("\n") + "\n"
            if entry.get("jobResult") not in (None, "skipped"):
                run.results[job] = entry["jobResult"]
        return run

    def comments(self):
        return [comment["body"] for comment in json.loads(self.github.read_text()).get("comments", [])]


def runner_path(folder):
    """A runner has Python and uv, and no cigen but the one that its job installs."""
    ours = Path(sys.prefix, "bin")
    folder.mkdir(exist_ok=True)
    for name, target in (
        ("uv", ours / "uv"),
        ("sccache", ours / "sccache"),
        ("python3", Path(sys.executable).resolve()),
    ):
        if not (folder / name).exists():
            (folder / name).symlink_to(target)
    return os.pathsep.join([str(folder), *(p for p in os.environ["PATH"].split(os.pathsep) if Path(p) != ours)])
