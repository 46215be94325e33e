import re

import pytest

from rig.projects import APP
from rig.tools import REPOSITORY


@pytest.fixture
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.delenv("CIGEN_TRUSTED")
    monkeypatch.delenv("CI", raising=False)
    return {"CIGEN_STORE": str(tmp_path / "store"), "CIGEN_INDEX": str(tmp_path / "index")}


@pytest.mark.parametrize("sign", [{"CI": "true"}, {"CI": "woodpecker"}, {"JENKINS_URL": "x"}, {"TF_BUILD": "True"}])
def test_an_unknown_ci_system_writes_only_to_per_pr_storage(pair, elsewhere, tmp_path, sign):
    env = elsewhere | sign
    assert "untrusted and publishes nothing" in pair.cigen("run", env=env).stderr
    assert [folder.name for folder in (tmp_path / "store").iterdir()] == ["scratch"]
    for command in (["publish", APP], ["promote", APP, "--to", "stable"], ["gc"]):
        assert "CIGEN_TRUSTED=true" in pair.cigen(*command, env=env, status=1).stderr
    assert not (tmp_path / "index/staging").exists()


@pytest.mark.parametrize("sign", [{"CI": "true", "CIGEN_TRUSTED": "true"}, {"CI": "false"}])
def test_a_job_that_is_declared_trusted_publishes(pair, elsewhere, tmp_path, sign):
    pair.cigen("run", env=elsewhere | sign)
    assert (tmp_path / "index/staging" / APP).is_dir()


def test_storage_inside_the_checkout_needs_no_trust(pair, elsewhere):
    pair.cigen("run", env={"CI": "true"})
    pair.cigen("promote", APP, "--to", "stable", env={"CI": "true"})
    assert pair.serves("stable")


def test_a_pull_request_on_github_cannot_declare_itself_trusted(pair, elsewhere):
    env = elsewhere | {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "pull_request", "CIGEN_TRUSTED": "true"}
    assert "pull request" in pair.cigen("publish", APP, env=env, status=1).stderr


def test_one_module_reads_githubs_variables():
    sources = (REPOSITORY / "generator").rglob("*.py")
    readers = [
        file.name
        for file in sources
        if re.search(r"""(environ|env)(\.get\(|\[)["']GITHUB_\w+["'][,)]""", file.read_text())
    ]
    assert readers == ["ci_system.py"]
