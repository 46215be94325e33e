"""The kinds of value that models are made of: how each is read, and what editors are told of it."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from cigen import selector, spelling
from cigen.diagnostics import MAX_PROBLEMS, Invalid, redact
from cigen.wording import quote, suggest

T = TypeVar("T")

MAX_JOB_SECONDS = 5 * 86400  # GitHub ends a self-hosted job after five days.

_WORDS = r"[a-z0-9]+(-[a-z0-9]+)*"
_PLAIN_REQUIREMENT = re.compile(
    rf'{_WORDS}(\[{_WORDS}\])?((<|>=|==)[0-9]+(\.[0-9]+)*|==[0-9]+\.\*)?(; python_version (<|>=) "3\.[0-9]+")?'
)

# An editor's YAML parser has typed the values before its schema sees them.
SCALAR_SCHEMA: dict[str, Any] = {"type": ["string", "number", "boolean"]}


def text_of(value: object) -> str:
    if isinstance(value, list | dict):
        found = "a list" if isinstance(value, list) else "a mapping"
        mend = "Text that starts with { or [, or holds ': ', needs quotes."
        raise Invalid(f"one value belongs here, not {found}", mend)
    if value is None:
        raise Invalid("the value is missing", "Give one, or remove the line.")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\0" in text:
        raise Invalid("text cannot hold a NUL character")
    return text


def scalar(read: Callable[[str], object], *types: str, examples: tuple[str, ...] = ()) -> Any:
    """Annotates a value that is read from its text. `types` are those of JSON that can spell it."""
    schema: dict[str, Any] = {"type": ["string", *types] if types else "string"}
    if examples:
        schema["examples"] = list(examples)
    return _Scalar(read, schema)


class _Scalar:
    def __init__(self, read: Callable[[str], object], schema: dict[str, Any]) -> None:
        self.read = read
        self.schema = schema

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(lambda value: self.read(text_of(value)))

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return dict(self.schema)


class Shorthand:
    """Annotates a value that also has a short form. `widen` makes the long form of it."""

    def __init__(self, widen: Callable[[Any], object], *short: dict[str, Any]) -> None:
        self.widen = widen
        self.short = short

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self.widen, handler(source))

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        long = handler(core)
        # Without a form of its own, the short form of a collection is one of its items.
        return {"anyOf": [*(self.short or [long.get("items") or long["additionalProperties"]]), long]}


def short_for(field: str, *short: dict[str, Any]) -> Shorthand:
    """A mapping that may be written as the value of its main field."""
    return Shorthand(
        lambda value: value if isinstance(value, dict | BaseModel) else {field: value}, *(short or [{"type": "string"}])
    )


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_axis(value: object) -> object:
    if value == []:
        raise Invalid("the list is empty", "Give at least one value.")
    return _as_list(value)


class Several(ValueError):
    """More than one fault in a value, since a validator can raise only once."""

    def __init__(self, faults: list[Invalid]) -> None:
        super().__init__(faults[0].message)
        self.faults = faults


def keyed_by(spell: Callable[[str], str]) -> BeforeValidator:
    """Annotates a mapping whose keys are names. It comes out sorted, so the order typed has no effect."""

    def check(mapping: object) -> object:
        if not isinstance(mapping, dict):
            return mapping
        typed: dict[str, str] = {}
        faults = []
        for key in mapping:
            try:
                name = spell(str(key))
                if name in typed:
                    raise Invalid(f"{name} is given twice, as {typed[name]} and {key}", "Keep one of them.")
                typed[name] = key
            except Invalid as fault:
                faults.append(Invalid(fault.message, fault.mend, (key,), key=True))
        if faults:
            raise Several(faults)
        return {name: mapping[typed[name]] for name in sorted(typed)}

    return BeforeValidator(check)


def matching(pattern: str, noun: str, example: str) -> Any:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise Invalid(f"{quote(text)} is no {noun}", f"Write it like {example}.")
        return text.strip()

    return scalar(read, "number")


def one_of(*choices: str) -> Any:
    def read(text: str) -> str:
        if text.strip().lower() not in choices:
            raise Invalid(f"{quote(text)} is not allowed here", suggest(text, choices))
        return text.strip().lower()

    return _Scalar(read, {"enum": list(choices)})


def _line(text: str) -> str:
    """One line that goes into a workflow, where GitHub would evaluate `${{ }}`."""
    if "${{" in text:
        raise Invalid("GitHub would evaluate the ${{ }} in this text", "Write the value itself.")
    if not text.strip() or not text.strip().isprintable():
        raise Invalid(f"{quote(text)} must be one line of visible text")
    return text.strip()


def _address(text: str) -> str:
    if redact(text, ()) != text:
        mend = "The matrix is committed. Credentials come from the environment: see docs/security.md."
        raise Invalid("the address holds credentials", mend)
    if text.strip().startswith("-"):
        raise Invalid(f"{quote(text)} is no address")
    return _line(text)


def _relative_path(text: str) -> str:
    path = PurePosixPath(_line(text).replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        mend = "Runners see only the repository: give a path inside it, from the project root."
        raise Invalid(f"{quote(text)} leads out of the project", mend)
    return str(path)


def _requirement(text: str) -> str:
    return _normal_requirement(_address(text), text)


def _requirement_template(text: str) -> str:
    line = _address(text)
    # Only its form matters here, and one extra is as good as several.
    _normal_requirement(re.sub(r"\{\w+\}", "0", re.sub(r"(?<=\[)([a-z]+,)+(?=[a-z]+\])", "", line)), text)
    return line


def _normal_requirement(line: str, typed: str) -> str:
    if _PLAIN_REQUIREMENT.fullmatch(line):  # As are the built-in ones. The parser takes long to import.
        return line
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return str(Requirement(line))
    except InvalidRequirement:
        raise Invalid(f"{quote(typed)} is no requirement", "Write it like numpy>=2.") from None


def _timeout(text: str) -> int:
    seconds = spelling.duration(text)
    if not 0 < seconds <= MAX_JOB_SECONDS:
        raise Invalid(f"{quote(text)} is no time that a job can have", "GitHub allows up to 5 days.")
    return seconds


def _positive(text: str) -> int:
    if (number := spelling.whole_number(text)) == 0:
        raise Invalid("this must be 1 or more")
    return number


def image_name(text: str) -> str:
    plain = re.sub(r"\{(cuda|cuda_tag|python|arch)\}", "0", _line(text))
    if not re.fullmatch(r"[a-z0-9][\w./:-]{0,300}(@sha256:[0-9a-f]{64})?", plain, re.ASCII):
        mend = "Write it like team/builder:cuda{cuda}. It may hold {cuda}, {cuda_tag}, {python} and {arch}."
        raise Invalid(f"{quote(text)} is no image name", mend)
    return text.strip()


def read_selector(value: object) -> selector.Selector:
    if not isinstance(value, dict):
        raise Invalid("a selector is a mapping", 'Write it like {gpu: h100, cuda: ">=13"}.')
    terms, faults = [], []
    for name, given in value.items():
        try:
            options = given if isinstance(given, list) else [given]
            terms.append(selector.term(name, [text_of(option) for option in options or [None]]))
        except Invalid as fault:
            faults.append(Invalid(fault.message, fault.mend, (name,)))
    if faults:
        raise Several(faults)
    return selector.Selector(tuple(sorted(terms, key=str)))


def _switchable(value: object) -> object:
    if isinstance(value, dict):
        return value
    return {} if spelling.switch(text_of(value)) == spelling.ON else None


# Annotates a section that may also be just true, or false for none.
SWITCHABLE = Shorthand(_switchable, SCALAR_SCHEMA)
SCALARS_SCHEMA = {"anyOf": [SCALAR_SCHEMA, {"type": "array", "items": SCALAR_SCHEMA, "minItems": 1}]}

Many = Annotated[tuple[T, ...], Shorthand(_as_list)]
Axis = Annotated[tuple[T, ...], Shorthand(_as_axis)]

Text = Annotated[str, scalar(str, "number", "boolean")]
Line = Annotated[str, scalar(_line, "number")]
Url = Annotated[str, scalar(_address)]
Name = Annotated[str, scalar(spelling.name, "number")]
PackageName = Annotated[str, scalar(spelling.package)]
Variable = Annotated[str, scalar(spelling.variable)]
RelativePath = Annotated[str, scalar(_relative_path)]
RequirementText = Annotated[str, scalar(_requirement)]
RequirementTemplate = Annotated[str, scalar(_requirement_template)]
Image = Annotated[str, scalar(image_name)]
Switch = Annotated[bool, scalar(lambda text: spelling.switch(text) == spelling.ON, "boolean", "integer")]
Count = Annotated[int, scalar(spelling.whole_number, "integer")]
Positive = Annotated[int, scalar(_positive, "integer")]
Size = Annotated[int, scalar(spelling.size, examples=("120GB",))]
Timeout = Annotated[int, scalar(_timeout, examples=("90m", "6h"))]
Duration = Annotated[int, scalar(spelling.duration, examples=("12h", "3d"))]
Environment = Annotated[dict[str, Text], keyed_by(spelling.variable)]
Selector = Annotated[
    selector.Selector,
    PlainValidator(read_selector),
    WithJsonSchema({"type": "object", "additionalProperties": SCALARS_SCHEMA}),
]


class Settings(BaseModel):
    """A mapping that people write: frozen, with hyphens in its keys, and no key that is unknown."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=lambda name: name.rstrip("_").replace("_", "-"), defer_build=True
    )

    misplaced: ClassVar[dict[str, str]] = {}
    """Mends for keys that people expect here."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        required = _required(cls)
        # x- keys are a place for anchors; and a section whose lines are all commented out is absent.
        kept = {
            key: value
            for key, value in given.items()
            if not str(key).startswith("x-") and (value is not None or required.get(key, True))
        }
        if unknown := [key for key in kept if key not in required][:MAX_PROBLEMS]:
            raise Several(
                [Invalid(f"{cls.noun()} has no setting {quote(k)}", cls._mend(k), (k,), True) for k in unknown]
            )
        return kept

    @classmethod
    def _mend(cls, key: str) -> str:
        name, colon, value = key.partition(":")
        if colon and name in _required(cls):
            return f"Put a space after the colon: {name}: {value}"
        return cls.misplaced.get(key) or suggest(key, _required(cls))

    @classmethod
    def usual(cls) -> Self:
        """With every default. Calling the class would build a schema of its own, at every start."""
        return cast(Self, cls.model_construct())

    @classmethod
    def noun(cls) -> str:
        words = re.sub(r"(?<!^)(?=[A-Z])", " ", cls.__name__).lower()
        return f"{'an' if words[0] in 'aeiou' else 'a'} {words}"


@cache
def _required(kind: type[Settings]) -> dict[str, bool]:
    return {str(field.alias): field.is_required() for field in kind.model_fields.values()}
