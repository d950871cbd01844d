"""Test the best replies that the survey found in fresh episodes, and write the certificate."""

import numpy as np

from markovgames._numba import kernel
from markovgames.certificates.proof.bets import Mean
from markovgames.certificates.proof.bounds import ATTACK_RISK, DETAIL_RISK, Bounds
from markovgames.certificates.proof.forecasts import useful_calls
from markovgames.certificates.proof.promises import SLACK
from markovgames.certificates.proof.survey import Survey
from markovgames.policies.growing import known_pairs
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Rule
from markovgames.results.certificate import Certificate
from markovgames.results.response import Response

# How the last calls are shared. These are judgements.

ATTACK_SHARE = 0.75
OTHER_ATTACKS_SHARE = 0.15
"""The rest goes to the players' values."""
SAYS_NOTHING = 0.9
"""A bound above this share of the largest possible gap is reported as saying nothing."""


def finish(bounds: Bounds, calls: int) -> Certificate:
    """The certificate, after up to so many more calls for the lower bounds and the values."""
    subject = bounds.subject
    run = subject.run
    promises = subject.promises
    stop = run.calls + calls
    gains = np.nan_to_num(bounds.gains(bounds.estimates()), nan=-np.inf)
    starts = run.game.starts[gains.argmax(axis=1)]
    attacker = int(gains.max(axis=1).argmax())
    ranks = _best_ranks(bounds.survey)
    bounds.episodes.cut_for(bounds.upper - bounds.estimate)
    attacks = [
        _attack(bounds, i, ranks[i], starts[i], i == attacker, calls) for i in range(len(ranks))
    ]
    shown_gains, mean_gains = np.array(attacks).T * promises.units
    columns = bounds.columns(all_at_once=True)
    value_bounds = _value_bounds(bounds, columns, stop - run.calls)

    policy = subject.growing.finished(run.space)
    # Without a shared signal, playing as before is one of the replies, and it gains 0.
    floors = -promises.widest_gains * promises.units if policy.correlated else 0 * promises.units
    upper = max(bounds.upper, float(floors.max()))
    most_gains = np.clip(bounds.gains(columns).max(axis=1), floors, upper)
    least_gains = np.clip(shown_gains, floors, most_gains)
    lower = float(least_gains.max())
    # The survey errs high, since it picks the luckiest actions, and fresh episodes of them err low.
    guesses = [guess for guess in (gains.max(), mean_gains[attacker]) if np.isfinite(guess)]
    estimate = float(np.clip(np.mean(guesses or [(lower + upper) / 2]), lower, upper))
    if shown_gains.max() > max(shown_gains[attacker], floors.max()):
        attacker = int(shown_gains.argmax())

    # In the states that are newer than the replies, those play the first legal action.
    ranks = np.pad(ranks, ((0, 0), (0, 0), (0, len(policy.space.states) - ranks.shape[2])))
    responses = tuple(Response(policy, i, own) for i, own in enumerate(ranks))
    is_open = promises.widest_gains.max() > SLACK  # The ranges alone do not settle the gap.
    says_nothing = is_open and min(upper, upper - lower) > SAYS_NOTHING * promises.widest_gap
    return Certificate(
        lower,
        estimate,
        upper,
        1 - bounds.delta,
        bounds.calls,
        responses[attacker],
        policy.space.states[int(starts[attacker])],
        _count_unknown(policy, bounds.survey.reached),
        gain_bounds=np.column_stack([least_gains, most_gains]),
        value_bounds=value_bounds,
        responses=responses,
        needed=useful_calls(bounds) if says_nothing else None,
    )


def _attack(
    bounds: Bounds, player: int, ranks: np.ndarray, start: int, is_best: bool, calls: int
) -> tuple[float, float]:
    """A lower bound on what one reply gains, and its mean gain or NaN, in the player's units."""
    promises = bounds.subject.promises
    others = len(promises.units) - 1
    share = ATTACK_SHARE if is_best else OTHER_ATTACKS_SHARE / others
    risk = ATTACK_RISK if is_best else DETAIL_RISK / others
    widest = bounds.survey.nodes.ranges[0, player, None]
    losses = Mean(-widest, widest, risk * bounds.delta)
    reply = Response(bounds.subject.policy, player, ranks)
    mean_gain = bounds.episodes.add_attack_losses(losses, int(share * calls), reply, start)
    return -losses.upper()[0] - promises.rounding[player], mean_gain


def _value_bounds(bounds: Bounds, columns: np.ndarray, calls: int) -> np.ndarray:
    """(m, 2): the least and the most that each player earns, on average over the starts."""
    promises = bounds.subject.promises
    tops = promises.tops(0)
    players = len(tops) // 2
    means = Mean(-np.roll(tops, players), tops, DETAIL_RISK * bounds.delta / len(tops))
    bounds.episodes.add_values(means, calls)
    most = means.upper()
    most[players:] = np.minimum(most[players:], columns[players:] @ promises.game.start_weights)
    most = np.minimum(most + np.tile(promises.rounding, 2), promises.declared_tops)
    return np.column_stack([-most[players:], most[:players]]) * promises.units[:, None] + 0.0


def _best_ranks(survey: Survey) -> np.ndarray:
    """(m, steps, S): the best actions by the survey's estimates, or else the policy's likeliest."""
    policy = survey.subject.policy
    space = policy.space
    graph = survey.nodes.graph
    players = len(space.players)
    likeliest: dict[Rule, np.ndarray] = {}
    ranks = np.empty((players, survey.nodes.steps, len(space.states)), np.int32)
    for t in range(survey.nodes.steps):
        rule = policy.rule(t)
        if rule not in likeliest:
            likeliest[rule] = _row_argmax(space.layout.slot_start, rule.marginals(space))
        ranks[:, t] = likeliest[rule].reshape(-1, players).T
    best = _row_argmax(graph.choice_start, survey.known.choice_estimates)
    best = best.reshape(-1, 2 * players)[:, :players].T
    opened = slice(None), graph.steps, graph.states
    ranks[opened] = np.where(best >= 0, best, ranks[opened])
    return ranks


@kernel
def _row_argmax(row_start: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """The position in each row of its largest entry, or -1 if all are NaN."""
    positions = np.full(len(row_start) - 1, -1, np.int32)
    for row in range(len(positions)):
        largest = -np.inf
        for k in range(row_start[row], row_start[row + 1]):
            if entries[k] > largest:
                largest = entries[k]
                positions[row] = k - row_start[row]
    return positions


def _count_unknown(policy: Policy, reached: np.ndarray) -> int:
    """The pairs of step and state that were reached, and that the policy does not know."""
    return int((~known_pairs(policy, len(reached))[np.nonzero(reached)]).sum())
