"""Carry a policy that was learnt over a limited number of steps on to the end of a longer game.

The last rules of such a policy are short-sighted, as they see play end soon. So an earlier rule,
which looks far ahead, repeats instead, and fresh calls estimate what it earns.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from markovgames.collection.episodes import move
from markovgames.execution.run import Run
from markovgames.model import limits
from markovgames.model.duration import return_bounds
from markovgames.model.game import END, Game
from markovgames.model.space import Space, offsets, runs
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Joint, Mixture, Rule
from markovgames.sampling.streams import keys_for

TAIL_SHARE = 0.04
"""The share of the budget that estimates the value of the repeating rule. A judgement."""
MOST_CALLS = 1 << 22
"""The most calls for that estimate, since they are all held in memory."""
SETTLED = 1e-12
"""The share of a discounted return below which later steps are left out: close to rounding."""
MASS_TOLERANCE = 1e-9
"""Less missing probability than this is put down to rounding."""
FAR_SIGHTED_ONE_IN = 3
"""Of the steps after the repeating one, the first third still looks far ahead. A judgement."""


class Timeline(NamedTuple):
    """The steps that are learnt. The rule of step `repeating` serves for those that are not."""

    steps: int
    repeating: int | None = None

    @classmethod
    def of(cls, game: Game, lookahead: int, single_rule: bool = False) -> "Timeline":
        """Steps in which every rule that is kept looks `lookahead` steps ahead, or to the end."""
        # Where the game never changes, the repeating rule is as good as any, and can begin sooner.
        if single_rule:
            repeating = 0
        elif game.stationary:
            repeating = lookahead // 2
        else:
            repeating = lookahead - 1
        if game.duration.most_steps <= repeating + lookahead:
            return cls(game.duration.capped(repeating + lookahead))
        return cls(repeating + lookahead, repeating)

    def tail_calls(self, samples: int, least: int) -> int:
        """The calls to keep for `extended`, if learning takes at least `least`."""
        if self.repeating is None:
            return 0
        return min(int(TAIL_SHARE * samples), MOST_CALLS, samples - least)

    def require_room(self, game: Game) -> None:
        steps = max(self.steps, game.duration.horizon_or(0))
        limits.require_memory(8.0 * steps * game.space.counts.size, f"{steps:,} steps of values")


class _Chain(NamedTuple):
    """The Markov chain of one rule. Missing mass ends the play."""

    rewards: np.ndarray  # (S, m)
    origins: np.ndarray  # (entries,), as are the next two
    successors: np.ndarray
    probabilities: np.ndarray

    @property
    def ends(self) -> bool:
        return bool(self.probabilities.sum() < len(self.rewards) - MASS_TOLERANCE)

    def expected(self, values: np.ndarray) -> np.ndarray:
        """(S, m): the mean of the next state's values."""
        weighted = self.probabilities * values[self.successors].T
        return np.stack([np.bincount(self.origins, own, len(values)) for own in weighted], axis=1)


def extended(
    run: Run, policy: Policy, values: np.ndarray, visits: np.ndarray, repeating: int, budget: int
) -> tuple[Policy, np.ndarray]:
    """The policy and its values for the whole game, from those for a game that ends sooner.

    Args:
        policy: Its states are the first of the run's.
        visits: (steps, S) how well each pair was learnt; 0 where it was not.
        repeating: The step whose rule repeats. With a horizon, the later rules end the game.
        budget: The most calls to make.
    """
    game = run.game
    space = policy.space
    discounts = game.discounts
    steps = len(values)

    # Build the repeating rule, and estimate its Markov chain.
    sources = _nearest_learnt(visits, repeating)
    states = np.arange(len(space.states))
    is_learnt = visits[sources, states] > 0
    rule = _patched(space, policy.rules, sources)
    rates = values[sources, states] / game.duration.discounted_length(steps - sources)
    chain = _sampled_chain(run, space, rule, np.where(is_learnt, sources, -1), rates, budget)

    # Work backwards: first the steps that end the game, then those at which the rule repeats.
    rules = [*policy.rules[:repeating], rule]
    whole = np.zeros((game.duration.horizon_or(repeating + 1), *values.shape[1:]))
    known = np.tile(is_learnt, (len(whole), 1))
    later = np.zeros_like(rates)
    last_repeat = repeating
    if not game.duration.is_endless:
        horizon = len(whole)
        last_repeat += horizon - steps
        rules += [rule] * (horizon - repeating - 1)
        for step in reversed(range(repeating + 1, steps)):
            t = step + horizon - steps
            has_own = visits[step] > 0
            rules[t] = _patched(space, [rule, policy.rules[step]], has_own.astype(np.int64))
            known[t] |= has_own
            whole[t] = chain.rewards + discounts * chain.expected(later)
            whole[t, has_own] = values[step, has_own]
            later = whole[t]
    else:
        later = chain.rewards / (1 - discounts)
    backups = game.duration.truncation_horizon(SETTLED)
    if not game.duration.is_endless:
        backups = min(backups, last_repeat - repeating + 1)
    for back in range(backups):
        later = chain.rewards + discounts * chain.expected(later)
        whole[max(last_repeat - back, repeating)] = later
    whole[repeating : max(last_repeat - backups + 1, repeating)] = later

    # The first steps' values lack what is earned after the shorter game has ended.
    missing = later - rates * game.duration.discounted_length(steps - repeating)
    for t in reversed(range(repeating)):
        missing = discounts * chain.expected(missing)
        whole[t] = values[t] + missing
    lengths = game.duration.length_left(np.arange(len(whole)))
    may_end = chain.ends or _shows_an_end(game, values, visits > 0)
    whole = whole.clip(*return_bounds(game.reward_range, lengths[:, None], may_end))
    if policy.known is None:
        return replace(policy, rules=rules), whole
    known[:repeating] = policy.known[:repeating]
    return replace(policy, rules=rules, known=known), whole


def _shows_an_end(game: Game, values: np.ndarray, is_learnt: np.ndarray) -> bool:
    """Whether some value of the shorter game can only come from a play that ends early."""
    lengths = game.duration.discounted_length(np.arange(len(values), 0, -1))
    low, high = return_bounds(game.reward_range, lengths[:, None], may_end=False)
    return not np.allclose(values.clip(low, high)[is_learnt], values[is_learnt], atol=0)


def _nearest_learnt(visits: np.ndarray, repeating: int) -> np.ndarray:
    """(S,): for each state, a far-sighted step near `repeating` at which it was learnt well.

    Play may reach a state only at every other step, say.
    """
    later_steps = len(visits) - repeating - 1
    far_sighted = np.arange(repeating + 1 + later_steps // FAR_SIGHTED_ONE_IN)
    closeness = 1 / (1 + np.abs(far_sighted - repeating))
    return (visits[far_sighted] * closeness[:, None]).argmax(axis=0)


def _patched(space: Space, rules: Sequence[Rule], sources: np.ndarray) -> Rule:
    """The rule that plays `rules[sources[s]]` in each state s. All have the same form."""
    used = np.unique(sources).tolist()
    if len(used) == 1:
        return rules[used[0]]
    mixtures = {k: rule for k in used if isinstance(rule := rules[k], Mixture)}
    if mixtures:
        return _patched_mixture(space, mixtures, sources)
    joints = {k: rule for k in used if isinstance(rule := rules[k], Joint)}
    return _patched_joint(joints, sources)


def _patched_mixture(space: Space, mixtures: dict[int, Mixture], sources: np.ndarray) -> Mixture:
    components = max(len(rule.weights) for rule in mixtures.values())
    weights = np.zeros((components, len(sources)))
    probabilities = np.repeat(Mixture.uniform(space).probabilities, components, axis=0)
    slot_sources = np.repeat(sources, space.counts.sum(axis=1))
    for k, mixture in mixtures.items():
        count = len(mixture.weights)
        states = sources == k
        slots = slot_sources == k
        weights[:count, states] = mixture.weights[:, states]
        probabilities[:count, slots] = mixture.probabilities[:, slots]
    return Mixture(weights, probabilities)


def _patched_joint(joints: dict[int, Joint], sources: np.ndarray) -> Joint:
    sizes = np.zeros_like(sources)
    for k, joint in joints.items():
        sizes[sources == k] = np.diff(joint.start)[sources == k]
    patched = Joint(offsets(sizes), np.zeros(sizes.sum(), np.int64), np.zeros(sizes.sum()))
    for k, joint in joints.items():
        own = np.flatnonzero(sources == k)
        target = runs(patched.start[own], sizes[own])
        source = runs(joint.start[own], sizes[own])
        patched.cells[target] = joint.cells[source]
        patched.probabilities[target] = joint.probabilities[source]
    return patched


def _sampled_chain(
    run: Run, space: Space, rule: Rule, steps: np.ndarray, rates: np.ndarray, budget: int
) -> _Chain:
    """Play the rule from each state at its step, where that is not -1.

    A state that gets no call stays where it is, and earns its `rates` at every step.
    """
    size = len(space.states)
    each = min(budget, MOST_CALLS) // max(int((steps >= 0).sum()), 1)
    is_called = (steps >= 0) & (each > 0)
    rewards = rates.copy()
    idle = np.flatnonzero(~is_called)
    entries = [(idle, idle, np.ones(len(idle)))]
    for t in np.unique(steps[is_called]).tolist():
        key = run.key("tail", run.calls)
        own = np.flatnonzero(steps == t)
        states = np.repeat(own, each)
        ranks = rule.draw(space, states, np.random.default_rng(key))
        paid, successors = move(run, t, states, ranks, keys_for(key, np.arange(len(states))))
        rewards[own] = paid.reshape(len(own), each, -1).mean(axis=1)
        going = successors != END
        states = states[going]
        successors = successors[going]
        # A state that the learner never met is rare, and counts as the one that led to it.
        is_met = (successors < size) & is_called[np.minimum(successors, size - 1)]
        pairs = states * size + np.where(is_met, successors, states)
        pairs, counts = np.unique(pairs, return_counts=True)
        entries.append((pairs // size, pairs % size, counts / each))
    return _Chain(rewards, *map(np.concatenate, zip(*entries, strict=True)))
