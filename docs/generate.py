"""Writes the pages that follow from the model and the catalog."""

import re
from pathlib import Path

from cigen.model.schema import json_schema
from cigen.plan import toolkit_rules
from cigen.plan.project import built_in_recipes


def title(name):
    return re.sub(r"(?<!^)(?=[A-Z])", " ", name.removesuffix("Section")).capitalize()


def referred(setting):
    return list(dict.fromkeys(re.findall(r"#/\$defs/(\w+)", str(setting))))


def reference():
    schema = json_schema()
    lines = ["# Reference", "", "Every setting of the matrix. `docs/generate.py` writes this page from the model."]
    names = ["Matrix"]
    for name in names:  # It grows as it goes, so that each part follows the one that holds it.
        model = schema["$defs"].get(name, schema)
        lines += ["", f"## {title(name)}", "", model["description"], "", "| Setting | Meaning |", "|---|---|"]
        for key, setting in model["properties"].items():
            names += [other for other in referred(setting) if other not in names]
            links = "".join(f" See [{title(o)}](#{title(o).lower().replace(' ', '-')})." for o in referred(setting))
            required = " (required)" if key in model.get("required", ()) else ""
            text = re.sub(r"\$\{\{.*?\}\}|\$\w+|\{\w+\}", r"`\g<0>`", setting["description"])
            lines.append(f"| `{key}`{required} | {text}{links} |")
    return "\n".join(lines) + "\n"


def rules():
    lines = [
        "# Rules",
        "",
        "Breaking a rule is an error if the result cannot work, and a warning if it is merely untested upstream or",
        "newer than the catalog. A stack's `incompatible: skip` drops such configurations and lists them in",
        "`cigen plan`; `allow: [RULE]` overrules one. Add your own under `rules`, and what cigen does not know under",
        "`gpus` and `toolkits`. `docs/generate.py` writes this page from the catalog.",
        *("", "## For every package", "", "| Rule | Broken when | Source |", "|---|---|---|"),
        *(f"| `{name}` | {what} | {source} |" for name, (what, source) in toolkit_rules.RULES.items()),
    ]
    for package, recipe in built_in_recipes().items():
        if recipe.rules:
            lines += ["", f"## {package}", "", "| Rule | Kind | Message | Source |", "|---|---|---|---|"]
            lines += [f"| `{r.name}` | {r.severity} | {r.message} | {r.source} |" for r in recipe.rules]
    return "\n".join(lines) + "\n"


def pages():
    return {"reference.md": reference(), "rules.md": rules()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text)
