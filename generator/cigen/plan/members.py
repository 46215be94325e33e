"""What a stack says of its packages becomes what is in effect: defaults, conditions, and the libraries they bring."""

from collections.abc import Mapping

from cigen import spelling
from cigen.model.matrix import Matrix
from cigen.model.recipe import Recipe
from cigen.plan.configuration import FROM_THE_INDEX, Given, Member

HELD = ""  # The setting that says that a configuration holds the package at all.


class Members:
    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._defaults: dict[str, dict[str, Given]] = {}

    def settle(self, point: Mapping[str, dict[str, Given]], facts: dict[str, str]) -> dict[str, Member]:
        """The members, sorted by name. Their versions and flags are added to `facts`."""
        members = {name: self._member(name, settings, facts) for name, settings in point.items()}
        waiting = list(members.values())
        for member in waiting:
            self._settle_flags(member, facts)
            for name, library in member.libraries(facts).items():
                if name not in members:
                    at = ("recipes", member.name, "libraries", name)
                    version = Given(library.version, (*at, "version"))
                    for number, case in member.cases(facts):
                        if name in case.libraries:
                            version = Given(
                                case.libraries[name], ("recipes", member.name, "cases", number, "libraries", name)
                            )
                    settings = {HELD: Given(None, at), "version": version}
                    settings |= {"prebuilt": Given(FROM_THE_INDEX, at)} if library.prebuilt else {}
                    members[name] = self._member(name, settings, facts, brought=True)
                    waiting.append(members[name])
        return dict(sorted(members.items()))

    def _member(self, name: str, settings: dict[str, Given], facts: dict[str, str], *, brought: bool = False) -> Member:
        recipe = self._matrix.recipes.get(name) or Recipe.usual()
        if name not in self._defaults:
            self._defaults[name] = {
                flag_name: Given(flag.read(flag.default), ("recipes", name, "flags", flag_name, "default"))
                for flag_name, flag in recipe.flags.items()
                if flag.default is not None
            }
        typed = {setting[6:]: given for setting, given in settings.items() if setting.startswith("flags.")}
        member = Member(name, recipe, settings[HELD].address, settings, self._defaults[name] | typed, typed, brought)
        prebuilt = member.prebuilt
        facts[name] = member.version
        facts[f"{name}.prebuilt"] = (
            spelling.OFF if not prebuilt else "own" if prebuilt.index or prebuilt.wheel else spelling.ON
        )
        facts.update((f"{name}.{flag}", given.value) for flag, given in member.flags.items())
        return member

    @staticmethod
    def _settle_flags(member: Member, facts: dict[str, str]) -> None:
        def put(name: str, value: str, *address: str | int) -> None:
            facts[f"{member.name}.{name}"] = value
            member.flags[name] = Given(value, ("recipes", member.name, *address))

        for number, case in member.cases(facts):
            for name, text in case.defaults.items():
                if name not in member.typed_flags:
                    put(name, member.recipe.flags[name].read(text), "cases", number, "defaults", name)
        # As in CMake, a flag whose condition is false is off, and so are those that depend on it.
        while lapsed := [
            name
            for name, condition in member.recipe.conditions.items()
            if name in member.flags
            and member.flags[name].value == spelling.ON
            and name not in member.typed_flags
            and not condition.matches(facts)
        ]:
            for name in lapsed:
                put(name, spelling.OFF, "flags", name, "when")
