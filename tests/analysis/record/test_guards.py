"""Conditions, checked against their truth tables."""

import random
from itertools import product

from inplacefix.analysis.record import guards

DECISIONS = (0, 1, 40, 41, 500)


def condition_of(choices):
    return sum(outcome << 3 * number for outcome, number in zip(choices, DECISIONS, strict=True))


def worlds_of(alternatives):
    worlds = map(condition_of, product((1, 2), repeat=len(DECISIONS)))
    return {world for world in worlds if any(guards.implies(world, one) for one in alternatives)}


def test_merged_alternatives_hold_exactly_where_one_of_them_did():
    chance = random.Random(0)
    for _ in range(300):
        shared = chance.choices((None, None, 0, 1, 2), k=len(DECISIONS))
        given = [condition_of(chance.randrange(3) if c is None else c for c in shared) for _ in range(5)]
        merged = guards.either(guards.either((), tuple(given[:2])), tuple(given[2:]))
        assert worlds_of(merged) == worlds_of(given)
        assert not any(guards.implies(one, two) for one in merged for two in merged if one != two)
