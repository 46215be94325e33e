"""What cannot work is refused here, in a second, and not hours into a build.

A rule about one package is data: see `rules` in catalog/recipes/NAME/recipe.yaml, which `declared` applies. The other
modules hold the rules for every package: about the `toolkit` and the GPU, about a `package`'s own settings, and those
that follow from a recipe's table of `releases`.
"""

from collections.abc import Mapping
from dataclasses import replace

from cigen.diagnostics import Problem
from cigen.model.matrix import Matrix
from cigen.model.recipe import Recipe
from cigen.plan.configuration import Configuration
from cigen.plan.rules import declared, package, releases, toolkit

_OF_A_WHEEL = ("python", "cuda", "torch")
FOR_EVERY_PACKAGE = dict(sorted((toolkit.RULES | package.RULES).items()))


def violations(matrix: Matrix, configuration: Configuration) -> list[Problem]:
    """Those that its stack does not allow."""
    every = [*toolkit.violations(matrix, configuration)]
    for own in configuration.packages.values():
        every += [
            replace(broken, reads=(own.name, *_OF_A_WHEEL)) for broken in package.violations(matrix, configuration, own)
        ]
        if own.recipe.releases:
            every += releases.violations(configuration, own)
    every += declared.violations(matrix, configuration)
    return [broken for broken in every if broken.rule not in configuration.stack.allow]


def names(matrix: Matrix, built_in: Mapping[str, Recipe]) -> frozenset[str]:
    recipes = {**built_in, **matrix.recipes}
    written = [*matrix.rules.values(), *(rule for recipe in recipes.values() for rule in recipe.rules.values())]
    derived = (rule for name, recipe in recipes.items() for rule in releases.names(name, recipe))
    return frozenset({*FOR_EVERY_PACKAGE, *(rule.name for rule in written), *derived})
