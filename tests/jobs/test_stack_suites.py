"""Suites and benchmarks that belong to a stack, and those that span several nodes."""

import json
import os
import socket
import subprocess
import sys

import pytest

from rig import daemons
from rig.projects import APP
from rig.servers import Network

# The nodes meet where torchrun would, and the first one reports what each has seen.
MEETING = """\
import json, os, socket, time, leaf
rank, address = os.environ["PET_NODE_RANK"], (os.environ["PET_MASTER_ADDR"], int(os.environ["PET_MASTER_PORT"]))
assert os.environ["PET_NNODES"] == "2" and os.environ["TEXT"] == "it's $HOME"
assert "STORE_TOKEN" not in os.environ
address = ("127.0.0.1", address[1]) if address[0] == socket.gethostname() else address
if rank == "0":
    with socket.create_server(address) as server:
        assert server.accept()[0].recv(9) == b"1"
else:
    while (client := socket.socket()).connect_ex(address):
        time.sleep(0.02)
    client.send(rank.encode())
print("node", rank, "has met the other at", os.environ["MASTER_ADDR"])
"""


def in_stack(pair, **settings):
    lines = "".join(f"    {name}: {json.dumps(value)}\n" for name, value in settings.items())
    return pair.edit("    cuda: none\n", f"    cuda: none\n{lines}")


def on_nodes(pair, nodes, run="python lab/meet.py"):
    pair.write("lab/meet.py", MEETING).edit("isolation: host", f"isolation: host, nodes: {nodes}")
    return in_stack(pair, test={"two": {"run": run, "nodes": 2, "timeout": "1m", "env": {"TEXT": "it's $HOME"}}})


def test_a_stacks_own_suite_has_its_own_requirements_and_blocks_promotion(pair, links):
    pair.wheel("trainer", links)
    pair.write("lab/train.py", "import base, leaf, trainer\nassert leaf.VALUE == 1\n")
    in_stack(pair, test={"training": {"run": "python lab/train.py", "requires": "trainer"}}, benchmarks="true")
    assert pair.results("run")["bench", APP] == "done"
    assert "trainer" not in pair.read(f".cigen/index/staging/{APP}/requirements.txt")

    pair.edit("== 1", "== 2", "lab/train.py")
    assert "outdated: stack/training" in pair.cigen("promote", APP, "--to", "stable", status=1).output
    assert "failed stack/training" in pair.cigen("test", f"{APP}@staging", status=1).stderr
    assert "failed: stack/training" in pair.cigen("promote", APP, "--to", "stable", status=1).output
    pair.edit("== 2", "== 1", "lab/train.py").cigen("promote", APP, "--to", "stable")


@pytest.mark.parametrize(
    ("suite", "status", "words"),
    [
        ({"run": "true", "upstream": "tests"}, 2, "a stack has no source"),
        ({"run": "true", "files": "gone.py"}, 2, "there is no gone.py"),
        ({"run": "true", "when": {"lef": "1"}}, 2, "cannot ask for lef"),
        ({"run": "true", "nodes": 2}, 0, "runs on none of the stack's runners"),
    ],
)
def test_one_that_cannot_run_is_reported(pair, suite, status, words):
    assert words in in_stack(pair, test=suite).cigen("validate", status=status).stderr


def test_two_nodes_on_loopback_meet_and_get_no_secret(pair, monkeypatch):
    monkeypatch.setenv("STORE_TOKEN", "hunter2-hunter2")
    said = on_nodes(pair, "[127.0.0.1, localhost]").cigen("run").stderr
    assert "0: node 0 has met the other" in said and "1: node 1 has met the other" in said


def test_one_node_that_fails_ends_the_others_and_leaves_no_variables_on_disk(pair, tmp_path):
    on_nodes(pair, "[localhost, localhost]", 'if [ "$CIGEN_NODE_RANK" = 1 ]; then exit 5; fi; sleep 600')
    assert "exited with status 5" in pair.cigen("run", status=1).stderr
    assert not list(tmp_path.glob("work/*/work/node.sh"))


def test_a_host_is_reached_with_ssh_and_one_that_cannot_be_is_the_machines_fault(pair, tmp_path, monkeypatch):
    """The stand-in for ssh starts with no variables, in another folder, and takes its command as one text."""
    script = '#!/bin/sh\n[ "$4" = far ] || { echo "ssh: Could not resolve hostname $4"; exit 255; }\ncd /; exec env -i sh -c "$5"\n'
    pair.write("../bin/ssh", script)
    (tmp_path / "bin/ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert (
        f"1: node 1 has met the other at {socket.gethostname()}"
        in on_nodes(pair, "[127.0.0.1, far]").cigen("run").stderr
    )
    (job,) = pair.edit("far]", "gone]").json("test", "--again", status=1)["jobs"]
    assert job["infrastructure"] and "Could not resolve hostname gone" in job["detail"]


def test_slurm_provides_the_nodes(pair, tmp_path):
    on_nodes(pair, "{count: 2, options: [--partition=work]}").cigen("build")
    with Network(tmp_path / "private", private=True) as private:
        env = os.environ | daemons.slurm(private, nodes=2) | {"SLURM_JOB_ID": "999", "SLURM_JOB_NUM_NODES": "1"}
        command = [*private.prefix, sys.executable, "-m", "cigen", "-C", pair.root, "test"]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "1: node 1 has met the other" in done.stderr, done.stderr


def test_a_module_that_the_suite_does_not_list_is_explained(pair):
    in_stack(pair.write("lab/mine.py", ""), test={"mine": "python -m lab.mine"})
    assert "A suite sees only the files" in pair.cigen("run", status=1).stderr
