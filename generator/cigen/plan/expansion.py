"""A stack multiplies out into configurations: variants, then overrides, then exclusions."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cigen import spelling
from cigen.diagnostics import InvalidMatrix, Problem
from cigen.model.document import Address
from cigen.model.lock import Lock
from cigen.model.reader import Reading
from cigen.model.stack import Package
from cigen.plan import lookup
from cigen.plan.configuration import Configuration, Given
from cigen.plan.members import HELD, Members
from cigen.plan.toolchain import default_gcc
from cigen.selector import Selector
from cigen.wording import listing

MAX_CONFIGURATIONS = 50_000


# By package and setting. A layer offers values to multiply out; a point has one of each.
_Point = dict[str, dict[str, Given]]


class _Layer(NamedTuple):
    removed: frozenset[str]
    offers: dict[tuple[str, str], tuple[Given, ...]]

    def under(self, top: "_Layer") -> "_Layer":
        kept = {key: values for key, values in self.offers.items() if key[0] not in top.removed}
        return _Layer(frozenset(), kept | top.offers)

    def apply(self, point: _Point) -> Iterator[_Point]:
        held = (set(point) - self.removed) | {package for package, name in self.offers if name == HELD}
        offers = {key: values for key, values in self.offers.items() if key[0] in held}
        for choice in itertools.product(*offers.values()):
            new = {p: {} if p in self.removed else dict(point.get(p, {})) for p in sorted(held)}
            for (package, name), given in zip(offers, choice, strict=True):
                before = new[package].get(name)
                if name != HELD or before is None:
                    # An id keeps its part for a list, whatever an override makes of the value.
                    new[package][name] = given._replace(listed=True) if before and before.listed else given
            yield new


def expand(reading: Reading, names: list[str], lock: Lock) -> list[Configuration]:
    stacks = [_Stack(reading, name, lock) for name in names]
    total = 0
    for stack in stacks:
        total += stack.size()
        if total > MAX_CONFIGURATIONS:
            raise stack.too_many()
    return [configuration for stack in stacks for configuration in stack.configurations()]


def unmatched(chosen: Selector, configurations: list[Configuration]) -> str:
    """A mend for a selector that matches none of the configurations."""
    for term in chosen.terms:
        if not any(term.matches(c.facts) for c in configurations):
            values = {c.facts.get(term.name, spelling.NONE) for c in configurations}
            return f"None has {term}. They have {term.name}: {listing(sorted(values), 20)}."
    return "Each part matches some configuration, but none matches them all."


class _Stack:
    def __init__(self, reading: Reading, name: str, lock: Lock) -> None:
        self.reading = reading
        self.matrix = reading.matrix
        self.name = name
        self.stack = stack = self.matrix.stacks[name]
        self.lock = lock
        self.at: Address = ("stacks", name)
        self.capabilities = lookup.capabilities(self.matrix)
        base = self._layer((*self.at, "packages"), stack.packages)
        self.variants = {
            variant: base.under(self._layer((*self.at, "variants", variant), changes))
            for variant, changes in stack.variants.items()
        } or {"": base}
        self.overrides = [
            self._layer((*self.at, "overrides", n, "set"), override.set) for n, override in enumerate(stack.overrides)
        ]
        self.axes = {axis: self._offer((*self.at, axis), getattr(stack, axis)) for axis in ("runner", "cuda", "python")}
        self.members = Members(self.matrix)

    def _offer(self, address: Address, values: tuple[str, ...]) -> tuple[Given, ...]:
        listed = self.reading.tree.walk(address)[-1].node.items is not None
        offered: dict[str, Given] = {}
        for number, value in enumerate(values):
            if value in offered:
                self.reading.warning((*address, number), f"{value} is in the list twice", "Remove one.")
            offered.setdefault(value, Given(value, (*address, number), listed))
        return tuple(offered.values())

    def _layer(self, address: Address, changes: Mapping[str, Package | None]) -> _Layer:
        offers: dict[tuple[str, str], tuple[Given, ...]] = {}
        for key, entry in changes.items():
            if entry is None:
                continue
            at, package = (*address, key), key.partition(".")[0]
            if "." not in key:
                offers[package, HELD] = (Given(None, at),)
            if entry.version:
                offers[package, "version"] = self._offer((*at, "version"), entry.version)
            for name, values in entry.flags.items():
                read = self.matrix.recipes[package].flags[name].read
                offers[package, f"flags.{name}"] = self._offer((*at, "flags", name), tuple(map(read, values)))
            for name, value in entry.env.items():
                offers[package, f"env.{name}"] = (Given(value, (*at, "env", name)),)
            for field in sorted(entry.model_fields_set - {"version", "flags", "env"}):
                name = field.replace("_", "-")
                offers[package, name] = (Given(getattr(entry, field), (*at, name)),)
        return _Layer(frozenset(key for key, entry in changes.items() if entry is None), offers)

    def size(self) -> int:
        """How many configurations there may be, without making any."""
        points = 0
        for layer in self.variants.values():
            widths = {key: len(values) for key, values in layer.offers.items()}
            for override in self.overrides:
                widths |= {key: max(len(v), widths.get(key, 1)) for key, v in override.offers.items()}
            points += math.prod(widths.values())
        return points * math.prod(map(len, self.axes.values()))

    def too_many(self) -> InvalidMatrix:
        message = f"with {self.name}, the matrix passes the limit of {MAX_CONFIGURATIONS:,} configurations"
        mend = "Lists multiply, and the limit counts before exclusions. Variants name just the wanted combinations."
        return InvalidMatrix([*self.reading.problems, Problem(message, self.reading.locate(self.at), mend)])

    def configurations(self) -> list[Configuration]:
        found = []
        for variant, layer in self.variants.items():
            named = {"variant": Given(variant, (*self.at, "variants", variant))} if variant else {}
            points = list(layer.apply({}))
            for choice in itertools.product(*self.axes.values()):
                axes = named | dict(zip(self.axes, choice, strict=True))
                axes |= self._gcc(axes["runner"].value, axes["cuda"].value)
                found += [self._configuration(axes, point) for point in points]
        for number in range(len(self.overrides)):
            found = self._override(number, found)
        return self._exclude(found)

    def _gcc(self, runner_name: str, cuda: str) -> dict[str, Given]:
        if self.stack.gcc:
            return {"gcc": Given(self.stack.gcc, (*self.at, "gcc"))}
        builder = self.matrix.runners[self.matrix.runners[runner_name].build_on or runner_name]
        gcc = default_gcc(self.matrix, self.stack, builder, cuda, self.lock)
        return {"gcc": Given(gcc, ())} if gcc else {}

    def _configuration(self, axes: Mapping[str, Given], point: _Point) -> Configuration:
        runner = self.matrix.runners[axes["runner"].value]
        facts = {"stack": self.name, "arch": runner.arch, "gpu": runner.gpu}
        facts |= {name: given.value for name, given in axes.items()}
        if runner.gpu != spelling.NONE:
            facts["capability"] = self.capabilities[runner.gpu]
        if runner.driver:
            facts["driver"] = runner.driver
        return Configuration(self.name, self.stack, runner, axes, self.members.settle(point, facts), facts)

    def _override(self, number: int, before: list[Configuration]) -> list[Configuration]:
        at, when = (*self.at, "overrides", number), self.stack.overrides[number].when
        after: list[Configuration] = []
        matched = changed = False
        seen: dict[str, Configuration] = {}
        for old in before:
            if not when.matches(old.facts):
                made = [old]
            else:
                point = {name: dict(member.settings) for name, member in old.members.items() if not member.brought}
                made = [self._configuration(old.axes, new) for new in self.overrides[number].apply(point)]
                matched = True
                changed = changed or any(new.content != old.content for new in made)
            for new in made:
                # Setting a flag that was a list folds its configurations into one.
                twin = seen.setdefault(new.id, new)
                if twin is new or twin.content != new.content:
                    after.append(new)
            if len(after) > MAX_CONFIGURATIONS:
                raise self.too_many()
        if not matched:
            message = f"this override matches no configuration of {self.name}"
            self.reading.warning((*at, "when"), message, unmatched(when, before))
        elif not changed:
            mend = "Every configuration that it matches has these values already."
            self.reading.warning((*at, "set"), "this override changes nothing", mend)
        return after

    def _exclude(self, everything: list[Configuration]) -> list[Configuration]:
        left = everything
        for number, chosen in enumerate(self.stack.exclude):
            at = (*self.at, "exclude", number)
            if not any(chosen.matches(c.facts) for c in everything):
                message = f"this exclusion matches no configuration of {self.name}"
                self.reading.warning(at, message, unmatched(chosen, everything))
            had, left = left, [c for c in left if not chosen.matches(c.facts)]
            if had and not left:
                message = f"this exclusion leaves {self.name} with no configuration"
                self.reading.error(at, message, "Narrow it, or remove the stack.")
        return left
