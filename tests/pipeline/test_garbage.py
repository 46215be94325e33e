import pytest

from rig.projects import APP, BASE, LEAF, pip_install
from rig.tools import sh

NOW = ("--keep=1", "--min-age=0s")


def files(project):
    return {file for file in (project.root / ".cigen").rglob("*") if file.is_file()}


@pytest.mark.parametrize("index", [".cigen/index", ".cigen/store"])
def test_only_what_nothing_refers_to_goes_and_only_when_asked(pair, tmp_path, index):
    pair.append(f"index: {index}\n")
    for value in (1, 2, 3, 4):
        pair.write("leaf/code.py", f"VALUE = {value}").cigen("run")
        if value < 3:
            pair.cigen("promote", APP, "--to=stable")
    first = pair.moves()[0]["release"]
    pair.write("leaf/code.py", "VALUE = 5").cigen("build")
    pair.cigen("test")
    mine = [f".cigen/{name}" for name in ("store/notes.txt", "store/scratch/notes/a", "index/logo.svg")]
    for name in (*mine, ".cigen/store/scratch/pr-7/wheels/x/old.whl"):
        pair.write(name, "")

    before = files(pair)
    assert pair.json("gc", "--keep=1", "--delete")["garbage"] == [], "all of it is young"
    listed = pair.json("gc", *NOW)["garbage"]
    assert files(pair) == before
    assert pair.json("gc", *NOW, "--delete")["garbage"] == listed
    assert sum("/releases/" in item["path"] for item in listed) == 2
    assert len(list(pair.root.glob(".cigen/store/wheels/*/leaf-*.whl"))) == 3
    assert all((pair.root / name).exists() for name in mine) and not (pair.root / ".cigen/store/scratch/pr-7").exists()

    for channel, value in (("stable", 2), ("staging", 4)):
        python = pip_install(pair.root / index / channel / APP / "requirements.txt", tmp_path / channel)
        assert sh(python, "-c", "import leaf; print(leaf.VALUE)", cwd=tmp_path) == f"{value}\n"
    pair.cigen("promote", APP, "--to=stable", "--dry-run")
    assert "removed by cigen gc" in pair.cigen("rollback", f"{APP}@{first}", "--channel=stable", status=1).stderr
    results = pair.results("run")
    assert [results[job] for job in (("build", BASE), ("build", LEAF), ("test", APP))] == ["reused"] * 3
    assert pair.moves()[0]["release"] == first


def test_the_releases_of_a_configuration_that_left_the_matrix_stay(pair):
    pair.release(1)
    wheels = set(pair.root.glob(".cigen/*/wheels/*/*.whl"))
    pair.edit("  app:", "  other:").write("base/code.py", "VALUE = 9").cigen("gc", *NOW, "--delete")
    assert set(pair.root.glob(".cigen/*/wheels/*/*.whl")) == wheels


@pytest.mark.parametrize("own", ["CIGEN_STORE", "CIGEN_INDEX"])
def test_the_teams_places_are_not_judged_by_ones_own(pair, tmp_path, own):
    pair.append(f"store: {tmp_path}/store\nindex: {tmp_path}/index\n")
    assert "the other is not" in pair.cigen("gc", "--delete", env={own: ".cigen/own"}, status=1).stderr


def test_nothing_goes_while_an_index_with_releases_from_this_store_is_out_of_sight(pair, tmp_path):
    pair.release(1, "stable")
    pair.write("leaf/code.py", "VALUE = 2").cigen("run", env={"CIGEN_INDEX": str(tmp_path / "other")})
    before = files(pair)
    said = pair.cigen("gc", *NOW, "--delete", status=1).stderr
    assert f"releases in the index file://{tmp_path}/other" in said
    (pair.root / said.split()[-1].rstrip(".")).unlink()
    pair.cigen("gc", *NOW)
    (pair.root / ".cigen/index").rename(pair.root / ".cigen/unmounted")
    assert "Mount it" in pair.cigen("gc", *NOW, "--delete", status=1).stderr
    assert len(files(pair)) == len(before) - 1
