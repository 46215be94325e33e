import json

from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from cigen import digests
from rig.projects import APP, PY, Project

PATCH = "--- a/code.py\n+++ b/code.py\n@@ -1 +1 @@\n-VALUE = 1\n+VALUE = 7\n"


def test_each_wheel_says_where_it_came_from_and_the_sbom_is_valid(pair, links, tmp_path):
    upstream = Project(tmp_path / "upstream").package("base", ".")
    commit, third = upstream.commit(), pair.wheel("third", links)
    vendor = pair.wheel("vendor", tmp_path / "elsewhere", version="2.0+x")
    pair.package("leaf", dependencies=["third"]).write("fix.patch", PATCH)
    pair.edit("{path: base}", f"{{git: '{upstream.root}', ref: {commit}}}\n    patches: fix.patch")
    pair.edit("{base: {}, ", f"{{vendor: {{prebuilt: '{vendor.as_uri()}'}}, base: {{flags: {{FAST: on}}}}, ")
    pair.cigen("run", env={"GITHUB_RUN_ID": "41", "GITHUB_REPOSITORY": "team/wheels"})
    base, leaf = (pair.stored(name).parent.name for name in ("base", "leaf"))

    statement = json.loads(pair.read(f".cigen/index/wheels/{base}/provenance.json"))
    definition = statement["predicate"]["buildDefinition"]
    assert statement["subject"] == [{"name": pair.stored("base").name, "digest": {"sha256": base}}]
    assert [material["digest"] for material in definition["resolvedDependencies"]] == [
        {"gitCommit": commit},
        {"sha256": digests.of_file(pair.root / "fix.patch")},
    ]
    assert (
        definition["externalParameters"]["flags"]["FAST"] == "on" and definition["internalParameters"]["found"]["gcc"]
    )
    assert statement["predicate"]["runDetails"]["metadata"]["invocationId"] == "team/wheels/actions/runs/41"
    assert base in pair.read(f".cigen/index/wheels/{leaf}/provenance.json")

    text = pair.read(f".cigen/index/releases/{APP}/{pair.serves('staging')}/sbom.cdx.json")
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    assert validator.validate_str(text) is None and validator.validate_str(text.replace("SHA-256", "SHA-2"))
    sbom = json.loads(text)
    components = {c["name"]: (c["version"][:5], c["hashes"][0]["content"]) for c in sbom["components"]}
    assert components == {
        "base": ("1.0+c", base),
        "leaf": ("1.0+c", leaf),
        "third": ("1.0", digests.of_file(third)),
        "vendor": ("2.0+x", digests.of_file(vendor)),
    }
    assert {"ref": "package:leaf", "dependsOn": ["package:base"]} in sbom["dependencies"]


def test_a_trusted_build_hands_its_wheel_to_the_attestation_step(pair, tmp_path):
    pair.append("github: {attest: true}\n")
    job = pair.workflow("cigen-build.yml")["jobs"]["build"]
    *_, build, attest, _ = job["steps"]
    assert pair.workflow()["jobs"]["chain"]["permissions"] == job["permissions"]
    pair.cigen("build", f"base-box-cpu-{PY}", env={"GITHUB_OUTPUT": str(tmp_path / "output")})
    outputs = {
        f"${{{{ steps.{build['id']}.outputs.{k} }}}}": v
        for k, v in (line.split("=") for line in (tmp_path / "output").read_text().split())
    }
    wheel = pair.stored("base")
    assert {name: outputs[value] for name, value in attest["with"].items()} == {
        "subject-name": wheel.name,
        "subject-digest": f"sha256:{digests.of_file(wheel)}",
    }
    assert job["permissions"]["id-token"] == "write" and "id-token" not in pair.read(".github/workflows/cigen-pr.yml")
