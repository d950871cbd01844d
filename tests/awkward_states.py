"""Games whose states print differently from one process, or one equal value, to the next."""

import enum
import random
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

import numpy as np

import markovgames as mg

HOSTS = "db", "web", "mail", "it's", "a, b", "vpn"


class Phase(enum.Enum):
    DAY = 1
    NIGHT = 2


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


class Site(NamedTuple):
    owned: frozenset
    phase: Phase


@dataclass(frozen=True)
class Network:
    sites: frozenset
    note: str = field(compare=False)


@dataclass(frozen=True)
class Drawn:
    owned: frozenset

    def __str__(self):
        return "+".join(self.owned)


class Bag:
    def __init__(self, owned):
        self.owned = owned

    def __eq__(self, other):
        return isinstance(other, Bag) and self.owned == other.owned

    def __hash__(self):
        return hash(self.owned)

    def __repr__(self):
        return f"Bag({self.owned})"


def chain(states, listed=False):
    """One player walks through `states`, and earns 1 in each by its own one of three actions."""
    number = {state: k for k, state in enumerate(states)}

    def step(t, state, actions, rng):
        k = number[state]
        return states[(k + 1) % len(states)], (float(actions[0] == "abc"[k % 3]),)

    return mg.Simulator(
        step,
        states=sorted(states, key=hash) if listed else None,
        start=states[0],
        actions=[list("abc")],
        horizon=len(states),
        reward_range=(0, 1),
        stationary=True,
    )


def earned(game, policy):
    """The share of the steps of a `chain` at which the policy plays the right action."""
    return mg.simulate(game, policy, 8, seed=0, workers=1).u_0.mean()


def fixed_states(numpy):
    """The states of the policies in `saved/`. The flag picks one of two equal sets of values."""
    whole, real, text = (np.int64, np.float64, np.str_) if numpy else (int, float, str)
    hosts = frozenset(HOSTS)
    return [
        hosts,
        (whole(1), 2, text("x")),
        Site(hosts - {"db"}, Phase.NIGHT),
        (real(2) if numpy else 2, np.True_ if numpy else 1, Level.HIGH if numpy else 1),
        Network(frozenset({hosts, frozenset({whole(3), 10})}), "seen"),
        Bag(hosts),
    ]


def random_states(seed, variant):
    """Distinct states that follow from `seed`. Each `variant` gives other, equal values."""
    shape, form = random.Random(seed), random.Random(variant)

    def scalar():
        n = shape.randrange(3)
        equals = [n, float(n), np.int64(n), np.float64(n), Decimal(f"{n}.00")]
        if n < 2:
            equals += [bool(n), np.bool_(n)]
        word = shape.choice([*HOSTS, "1", " x", "x ", "True"])
        options = form.choice(equals), form.choice([word, np.str_(word)]), Phase(1 + n % 2), None
        return shape.choice(options)

    def hosts():
        return frozenset(shape.sample(HOSTS, shape.randrange(6)))

    def value(depth):
        if not depth:
            return scalar()
        makers = [
            lambda: (value(depth - 1), scalar()),
            lambda: frozenset({(k, value(depth - 1)) for k in "pqr"[: shape.randrange(4)]}),
            lambda: Site(hosts(), value(depth - 1)),
            lambda: Network(frozenset({hosts(), hosts()}), str(variant)),
            lambda: Drawn(hosts()),
            lambda: Bag(hosts()),
        ]
        return shape.choice(makers)()

    states = [(k, value(shape.randrange(4))) for k in range(30)]
    return [*states, 1, "1", ("1",), (1,), ("X  ", 0), (" X ", 0), frozenset(HOSTS)]
