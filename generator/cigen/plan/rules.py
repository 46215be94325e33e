"""What cannot work is refused here, in a second, and not hours into a build."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cigen import selector, spelling
from cigen.diagnostics import Problem
from cigen.model.matrix import Matrix
from cigen.model.reader import Reading
from cigen.model.recipe import Recipe
from cigen.model.rule import Rule, triggering
from cigen.plan import toolkit_rules
from cigen.plan.breach import Breach
from cigen.plan.configuration import Configuration, Member
from cigen.selector import Selector, Sieve
from cigen.wording import count


@dataclass(frozen=True)
class Skipped:
    id: str
    rule: str
    reason: str


def names(matrix: Matrix, built_in: Mapping[str, Recipe]) -> frozenset[str]:
    declared = [*matrix.rules, *(rule for recipe in {**built_in, **matrix.recipes}.values() for rule in recipe.rules)]
    return frozenset({*toolkit_rules.RULES, *(rule.name for rule in declared)})


def judge(reading: Reading, found: list[Configuration]) -> tuple[list[Configuration], list[Skipped]]:
    """Report each breach once, however many configurations it affects. Returns those that stand."""
    affected: dict[tuple[str, Breach], list[Configuration]] = {}
    kept, skipped, general = [], [], triggering(reading.matrix.rules)
    for configuration in found:
        stack = configuration.stack
        every = [*toolkit_rules.breaches(reading.matrix, configuration), *_declared(general, configuration)]
        breaches = [breach for breach in every if breach.rule not in stack.allow]
        if fatal := [breach for breach in breaches if breach.severity == "error"]:
            breaches = fatal  # That it is also untested is beside the point.
            if stack.incompatible == "skip":
                skipped.append(Skipped(configuration.id, fatal[0].rule, fatal[0].message))
                continue
        kept.append(configuration)
        for breach in breaches:
            affected.setdefault((configuration.stack_name, breach), []).append(configuration)
    for (stack_name, breach), configurations in affected.items():
        mend = f"Affects {count(len(configurations), 'configuration')} of {stack_name}. {_mend(breach, configurations)}"
        place = reading.locate(breach.address)
        reading.problems.append(Problem(breach.message, place, mend.strip(), breach.severity, breach.rule))
    for name in sorted({c.stack_name for c in found} - {c.stack_name for c in kept}):
        reading.warning(("stacks", name, "incompatible"), f"every configuration of {name} is skipped")
    return kept, sorted(skipped, key=lambda s: s.id)


def _mend(breach: Breach, configurations: list[Configuration]) -> str:
    if breach.severity == "warning":
        return f"{breach.mend or 'Mend it'}, or accept it with allow: [{breach.rule}]"
    if not breach.decided_by:
        return f"{breach.mend}." * bool(breach.mend)
    values = {name: sorted({c.facts.get(name) or spelling.NONE for c in configurations}) for name in breach.decided_by}
    exclusion = selector.Selector(tuple(selector.term(name, options) for name, options in values.items()))
    return f"{breach.mend or 'Mend it'}, or add to its exclude list:\n  - {exclusion}"


def _declared(general: Sieve[tuple[Rule, Selector]], configuration: Configuration) -> Iterator[Breach]:
    facts, judged = configuration.facts, set()
    owned: list[tuple[Rule, Selector, Member | None]] = [(*pair, None) for pair in general(facts)]
    owned += [(*pair, member) for member in configuration.members.values() for pair in member.recipe.rules_for(facts)]
    for rule, match, member in owned:
        if id(rule) in judged or any(chosen.matches(facts) for chosen in rule.unless):
            continue
        judged.add(id(rule))
        asked = dict.fromkeys(term.name for chosen in (match, *rule.unless) for term in chosen.terms)
        address = member.version_address if member else ("stacks", configuration.stack_name)
        typed = {f"{member.name}.{flag}": given.address for flag, given in member.typed_flags.items()} if member else {}
        address = next((typed[name] for name in asked if name in typed), address)
        message, mend = (
            re.sub(r"\{([\w.-]+)\}", lambda m: facts.get(m[1], m[0]), text) for text in (rule.message, rule.mend)
        )
        decided_by = tuple(name for name in asked if not name.endswith(".prebuilt"))
        yield Breach(rule.name, message, address, mend, decided_by, "error" if rule.severity == "error" else "warning")
