"""The matrix's JSON Schema, derived from its model."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from cigen.model.fields import Settings
from cigen.model.matrix import Matrix


def json_schema() -> dict[str, Any]:
    """For editors. It knows the shape of a matrix; only `cigen validate` knows what the names mean."""
    schema = Matrix.model_json_schema()
    kinds = {kind.__name__: kind for kind in _below(Settings)}
    for mapping in (schema, *schema["$defs"].values()):
        mapping["patternProperties"] = {"^x-": {"description": "Ignored. A place for anchors."}}
        descriptions = dict(_descriptions(kinds[mapping["title"]]))
        for name, setting in mapping["properties"].items():
            described = {"description": descriptions[name]}
            # Defaults are in the model's units (seconds, bytes), which nobody may type.
            form = {k: v for k, v in setting.items() if k not in ("description", "title", "default")}
            forms = form.get("anyOf", [form])
            if name not in mapping.get("required", ()) and {"type": "null"} not in forms:
                form = {"anyOf": [*forms, {"type": "null"}]}
            mapping["properties"][name] = described | form
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _below(kind: type[Settings]) -> list[type[Settings]]:
    return [found for child in kind.__subclasses__() for found in (child, *_below(child))]


def _descriptions(kind: type[Settings]) -> Iterator[tuple[str, str]]:
    """The string below each field. pydantic can read those too, but would do so at every start."""
    for base in kind.__mro__[: kind.__mro__.index(Settings)]:
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    yield str(kind.model_fields[name].alias), text
