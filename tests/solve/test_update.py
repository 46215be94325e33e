import base64
import json
import re

import pytest

from rig.github import TOKEN
from rig.projects import APP, Project

MATRIX = """\
# torch 2.9.0 was the first that we used.
runners:
  box: {arch: x86_64, gpu: a100, driver: "550"}   # "2.9.0"
x-torch: &torch
  version: &v2 '2.9.0'   # 2.9.0, pinned
  prebuilt: true
stacks:
  train:
    runner: box
    python: "3.12"
    cuda: "12.6"
    packages:
      torch:   *torch
      torchvision: {version: 0.24.0, prebuilt: true}

      flash-attn:   v2.8.1
  serve: {runner: box, python: "3.12", cuda: "12.6", packages: {torch: {<<: *torch}, triton: "3.5.0"}}
"""


def moved(said):
    return {(update["package"], update["from"]): update["to"] for update in said["updates"]}


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("  version", "\xa0\xa0\u200bversion").encode(),
    ],
    ids=["plain", "crlf", "utf-16", "pasted"],
)
def test_only_the_versions_change(project, saved):
    file = project.write("matrix/main.yaml", saved(MATRIX)).root / "matrix/main.yaml"
    file.chmod(0o640)
    checked = project.cigen("update", "--check", "--catalog-only", status=1).stdout
    assert file.read_bytes() == saved(MATRIX)
    assert project.cigen("update", "--catalog-only").stdout == checked
    expected = MATRIX.replace("'2.9.0'", "'2.14.1'").replace("0.24.0", "0.29.2").replace("2.8.1", "2.8.3.post2")
    assert file.read_bytes() == saved(expected.replace("3.5.0", "3.8.0")) and file.stat().st_mode & 0o777 == 0o640
    assert "no official wheel of torch 2.15.0" in checked and "flash-attn-box-cu126-py312" in checked
    assert "No version can move" in project.cigen("update", "--check", "--catalog-only").stdout


def test_with_a_package_named_the_others_move_only_as_far_as_it_needs(project):
    said = project.matrix(MATRIX).json("update", "torch<2.11", "--catalog-only")
    assert moved(said) == {
        ("torch", "2.9.0"): "2.10.0",
        ("torchvision", "0.24.0"): "0.25.0",
        ("triton", "3.5.0"): "3.6.0",
    }
    assert "Did you mean triton?" in project.cigen("update", "tritn", status=2).stderr


def test_versions_that_a_stack_keeps_apart_stay_apart_and_a_ref_stays(fleet):
    fleet.edit('"2.10.0"', '["2.9.0", "2.10.0"]').edit('"2.8.3"', '{version: "2.8.1", ref: v2.8.1}')
    assert moved(fleet.json("update", "--catalog-only")) == {("torch", "2.9.0"): "2.9.1", ("torch", "2.10.0"): "2.11.0"}


def test_what_the_index_has_beyond_the_catalog_is_marked_and_an_unreachable_remote_is_a_warning(project, links):
    for version in ("5.27.1", "90.0", "91.0rc1"):
        project.wheel("transformers", links, version=version)
    stack = {"runner": "box", "python": "3.11", "cuda": "none", "packages": {"transformers": "5.0.0", "mine": "1.0"}}
    recipes = {"mine": {"source": {"git": str(project.root / "gone")}}}
    project.matrix({"runners": {"box": {"arch": "x86_64"}}, "stacks": {"app": stack}, "recipes": recipes})
    result = project.cigen("update", "--json")
    (update,) = json.loads(result.stdout)["updates"]
    assert (update["to"], update["untested"]) == ("90.0", True) and "whether mine has a release" in result.stderr


@pytest.fixture
def tagged(pair, tmp_path):
    """The pair, with both packages from git at 1.0. leaf has a 1.1."""
    for name, versions in (("base", ["1.0"]), ("leaf", ["1.0", "1.1", "2.0rc1"])):
        remote = Project(tmp_path / name)
        for version in versions:
            remote.package(name, ".", version=version).commit()
            remote.git("tag", f"v{version}")
        pair.edit(f"{{path: {name}}}", f"{{git: {remote.root}}}")
    pair.edit("{base: {}, leaf: {}}", '{base: "1.0", leaf: "1.0"}').cigen("lock")
    return pair


def test_a_new_tag_moves_only_its_own_pins_and_the_rebuild_has_its_time(tagged, tmp_path):
    tagged.cigen("build")
    before, base = json.loads(tagged.read("cigen.lock"))["commits"], Project(tmp_path / "base")
    base.commit()
    base.git("tag", "--force", "v1.0")
    said = tagged.json("update")
    after = json.loads(tagged.read("cigen.lock"))["commits"]
    assert after == {
        f"{base.root}@v1.0": before[f"{base.root}@v1.0"],
        f"{tmp_path}/leaf@v1.1": Project(tmp_path / "leaf").git("rev-parse", "v1.1"),
    }
    (rebuild,) = said["rebuilds"]
    assert rebuild["reasons"] == ["version 1.0 → 1.1"] and rebuild["expected_seconds"] > 0
    assert tagged.results("run")["publish", APP] == "done" and "-1.1+" in tagged.stored("leaf").name


def test_the_workflow_keeps_one_pull_request_and_respects_a_push_to_it(tagged, network, tmp_path):
    url, state = network.github()
    git = {
        "commits": {"a" * 40: {"tree": "b" * 40, "message": "Start"}},
        "blobs": {},
        "trees": {},
        "refs": {},
        "pulls": {},
    }
    state.write_text(json.dumps({"git": git}))
    tagged.append(f'store: {tmp_path}/store\ntriggers: {{update: "17 4 * * 1"}}\n').cigen("render")
    env = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_EVENT_NAME": "schedule",
        "GITHUB_REF": "refs/heads/main",
        "GITHUB_SHA": "a" * 40,
    }
    env |= {"GITHUB_API_URL": url, "GITHUB_TOKEN": TOKEN, "GITHUB_REPOSITORY": "a/b"}

    def run():
        return tagged.cigen("ci", "update", env=env).stdout, json.loads(state.read_text())["git"]

    said, git = run()
    (pull,), (tree,) = git["pulls"].values(), git["trees"].values()
    files = {entry["path"]: base64.b64decode(git["blobs"][entry["sha"]]["content"]).decode() for entry in tree["tree"]}
    assert said == "app: opened pull/1\n" and (pull["title"], pull["head"], pull["base"]) == (
        "Update app to leaf 1.1",
        "cigen/update-app",
        "main",
    )
    assert files.keys() == {"matrix/main.yaml", "cigen.lock"} and tree["base_tree"] == "b" * 40
    assert files["matrix/main.yaml"] == tagged.read("matrix/main.yaml").replace('leaf: "1.0"', 'leaf: "1.1"')
    assert re.search(r"`leaf` \| `1.0` \| `1.1`", pull["body"])
    assert run() == ("app: kept pull/1\n", git)

    pushed = json.loads(json.dumps(git))
    pushed["commits"][pushed["refs"]["heads/cigen/update-app"]]["message"] = "Add a patch"
    state.write_text(json.dumps({"git": pushed}))
    tagged.cigen("update")
    assert run() == (
        "app: left alone, since someone has pushed to cigen/update-app. Delete the branch to have it made again\n",
        pushed,
    )
    state.write_text(json.dumps({"git": git}))
    said, git = run()
    assert said == "app: closed pull/1\n" and git["pulls"]["1"]["state"] == "closed"


def test_an_override_is_not_lost_and_what_else_is_left_behind_is_reported(fleet):
    fleet.append('    exclude: [{torch: "2.10", python: "3.10"}]\n    requirements: [triton==3.6.0]\n')
    said = fleet.json("update", "--check", "--catalog-only", status=1)
    assert ["triton==3.6.0" in said["warnings"][0], "exclusion matches no" in said["warnings"][1]] == [True, True]
    assert "never downgrades" in fleet.cigen("update", "torch==2.9.1", "--catalog-only").stdout
    said = fleet.append('    overrides: [{when: {torch: "2.10"}, set: {torch.USE_MPI: true}}]\n').json(
        "update", "torch", "--catalog-only"
    )
    assert not said["updates"] and "override matches no configuration" in said["held_back"][0]


@pytest.mark.parametrize("bound", [">=90", "==90", "==2.12.7", ">90"])
def test_a_release_that_is_not_known_is_refused_and_not_called_a_downgrade(fleet, bound):
    assert (
        f"no release that is torch{bound}" in fleet.cigen("update", f"torch{bound}", "--catalog-only", status=2).stderr
    )


def test_a_bound_that_a_rule_holds_back_is_not_called_a_downgrade(project):
    said = project.matrix(MATRIX).json("update", "torch>=2.15", "--catalog-only")
    assert (
        said["warnings"] == ["torch 2.9.0 stays, though it is not torch>=2.15: it is held back"] and said["held_back"]
    )


@pytest.mark.parametrize("source", [{"sdist": "mine"}, {"git": "/nowhere/mine"}], ids=["index", "git"])
def test_without_an_answer_it_does_not_say_that_all_is_up_to_date(project, links, source):
    stack = {"runner": "box", "python": "3.11", "cuda": "none", "packages": {"mine": "1.0"}}
    recipes = {"mine": {"source": source}}
    project.matrix({"runners": {"box": {"arch": "x86_64"}}, "stacks": {"app": stack}, "recipes": recipes})
    assert project.json("update", "--check", status=1)["unanswered"] == ["mine"]
    env = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "schedule", "GITHUB_REF": "refs/heads/main"}
    assert "not known whether mine can move" in project.cigen("ci", "update", env=env, status=1).stderr
