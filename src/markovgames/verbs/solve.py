"""Equilibria of games whose model is known."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from markovgames.certificates.estimated_results import estimated_solution
from markovgames.errors import GameError, NotConvergedError, TooLargeError
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.execution.progress import Listener, listening
from markovgames.execution.threads import worker_count
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.model.shocks import Shocks, require_shocks_fit
from markovgames.model.tabular import TabularGame
from markovgames.model.types import Concept, Selection, SwapFunction
from markovgames.policies.policy import policy_for
from markovgames.results.solution import PolicyLike, Solution
from markovgames.solvers.known_game import exact_solution
from markovgames.solvers.protocol import NashOptions, Request
from markovgames.verbs.options import positive_number, require_concept

MODEST_EFFORT = 0.1
"""The share of the usual effort that goes to a Nash equilibrium which was not asked for by name."""


def solve(
    game: Game,
    concept: Concept | None = None,
    select: Selection | None = None,
    *,
    tolerance: float | None = None,
    guess: PolicyLike | None = None,
    symmetric: bool | SwapFunction | None = None,
    shocks: Shocks | None = None,
    effort: float = 1.0,
    seed: int | None = 0,
    progress: bool | Listener | None = None,
    cautious: bool | None = None,
    workers: int | None = None,
) -> Solution:
    """Compute an equilibrium of a known model, with a policy and values for every state.

    Args:
        game: A known model, or an `EstimatedGame`. For a simulator, use `learn`.
        concept: "nash", "cce" (coarse correlated) or "ce" (correlated). By default "nash" for one
            player or a zero-sum pair, and with `guess`, `symmetric` or `shocks`. Any other game
            gets "cce" if it has a horizon or `select` is given. If not, it gets "nash" if a tenth
            of `effort` finds one, and "cce" otherwise.
        select: "welfare" takes the CCE or CE with the highest sum of the players' values in each
            stage game, and "worst" the one with the lowest. By default any will do.
        tolerance: The largest gap allowed in a game with no horizon, in reward units. By default
            1e-9 of the payoffs that are played from each state. A game with a horizon is solved
            exactly.
        guess: A policy from which the search for a Nash equilibrium starts. It ends at a nearby one
            if it can, so that you can follow an equilibrium as a parameter changes.
        symmetric: Give identical players one strategy. Pass a `SwapFunction`, which says how a
            state changes when two players swap. Pass True if a state is a tuple with one entry per
            player, or does not change. The symmetry is checked.
        shocks: Private shocks to the rewards: `Logit` or `Probit`.
        effort: The work that the search may do, as a multiple of the usual. 1 takes about half a
            minute, and longer for a large table. Most searches need a small part of it.
        seed: The seed of the search. The same seed and effort give the same result.
        progress: True for a bar while the search goes on, or a function that takes a `Progress`.
            By default a terminal or a notebook shows a bar, once a search has lasted a while.
        cautious: In an `EstimatedGame`, whether each player avoids relying on moves that have few
            samples. By default it does if the model comes from a log, or lacks some moves.
        workers: The number of threads, by default one per core. It never changes the result.

    Returns:
        The equilibrium's policy and its values. `concept` says which kind it is. The values are
        exact unless the game is estimated. The result then has an `estimated_gap`.

    Raises:
        TooLargeError: If the work would not fit in memory.
        NotConvergedError: If the search for a Nash equilibrium misses `tolerance`.
        GameError: If the game's model is not known, if it is not `symmetric` as stated, or if
            rounding errors keep the gap above `tolerance`.

    Example:
        >>> game = mg.games.big_match(horizon=4)
        >>> solution = mg.solve(game)
        >>> solution.value(0, "live")
        array([ 2., -2.])
        >>> solution.policy.marginal("row", 0, "live")  # The probabilities of "top" and "bottom".
        array([0.2, 0.8])
    """
    known = require_game(game).tabular()
    if guess is not None or symmetric or shocks is not None:
        if concept in ("cce", "ce"):
            raise GameError("`guess`, `symmetric` and `shocks` are for Nash equilibria only.")
        concept = concept or "nash"
    require_concept(known, concept, select)
    solved = solver_for(known, cautious)
    with listening(True if progress is None else progress) as listener:
        request = Request(
            concept or known.concept,
            select,
            tolerance=None if tolerance is None else positive_number(tolerance, "tolerance"),
            workers=worker_count(workers),
            nash=nash_options(known, symmetric, shocks, effort, seed, listener),
        )
        if guess is not None:
            rules = policy_for(known, guess).rules
            request = request.near([rule.marginals(known.space) for rule in rules])
        is_open = concept is None and select is None and not known.has_minimax_value
        if is_open and known.duration.is_endless:
            return _nash_or_cce(solved, request)
        return solved(request)


def solver_for(game: TabularGame, cautious: bool | None) -> Callable[[Request], Solution]:
    """What answers a request about a known or an estimated game."""
    if isinstance(game, EstimatedGame):
        is_cautious = game.calls_for_caution if cautious is None else cautious
        return partial(estimated_solution, game, cautious=is_cautious)
    if cautious:
        raise GameError(
            "`cautious` is for a game that was estimated from samples. This one is known."
        )
    return partial(exact_solution, game)


def nash_options(
    game: TabularGame,
    symmetric: bool | SwapFunction | None,
    shocks: Shocks | None,
    effort: float,
    seed: int | None,
    progress: Listener | None,
) -> NashOptions:
    """Check the arguments of a search."""
    require_shocks_fit(shocks, game.space)
    agents = None
    if symmetric:
        from markovgames.solvers.nash.symmetry import agents_of

        try:
            agents = agents_of(game.as_model(), symmetric)
        except GameError as error:
            if not isinstance(game, EstimatedGame):
                raise
            raise GameError(
                "This game is estimated, and sampling error keeps it from being exactly symmetric. "
                f"Leave out `symmetric`. In detail: {error}"
            ) from None
    return NashOptions(
        agents=agents,
        shocks=shocks,
        seed=0 if seed is None else limits.whole_number(seed, "The seed", 2**128, least=0),
        effort=positive_number(effort, "effort"),
        progress=progress,
    )


def _nash_or_cce(solved: Callable[[Request], Solution], request: Request) -> Solution:
    modest = replace(request.nash, effort=MODEST_EFFORT * request.nash.effort)
    try:
        return solved(replace(request, concept="nash", nash=modest))
    except (NotConvergedError, TooLargeError):
        solution = solved(request)
    reason = 'a modest search found no Nash equilibrium, and the concept "nash" searches longer'
    return replace(solution, method=f"{solution.method}; {reason}")
