"""OpenSpiel's simultaneous-move games in, and our policies out as bots."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from markovgames.adapters import openspiel_games as games
from markovgames.adapters.guard import trying_out
from markovgames.adapters.openspiel_driver import Driver, Move
from markovgames.adapters.openspiel_games import SpielGame, SpielState
from markovgames.adapters.openspiel_listing import Lister, longest_play
from markovgames.adapters.openspiel_pickle import PortableDriver
from markovgames.adapters.openspiel_states import Namer, Naming, moves_made
from markovgames.errors import GameError, TooLargeError
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.simulator import Simulator
from markovgames.model.tabular import TabularGame
from markovgames.model.types import DiscountLike, RewardRangeLike
from markovgames.policies.policy import Policy
from markovgames.results.solution import Solution

if TYPE_CHECKING:
    import pyspiel

MOST_CELLS = 3_000_000
"""A game with more (state, joint action) pairs is too slow to list. Chosen by judgement."""

TRIAL_MOVES = 25
"""The fewest random moves that test whether merged states play alike. Chosen by judgement."""

CELLS_PER_TRIAL_MOVE = 400
"""The test gets one more move for each so many cells: a few percent of the work of listing them."""

LONG_TRIAL_MOVES = 1000
"""Takes the place of `TRIAL_MOVES` where more can go wrong. Chosen by judgement.

If a game pays rewards before its end, the text of a state may omit what was paid. In a simulator,
the moves also test what the game declares about its rewards.
"""


class _Request(NamedTuple):
    game: SpielGame
    horizon: int | None
    discount: DiscountLike | None
    near_limit: bool
    """Whether play may last until the game's own move limit, so that the move count matters."""

    @classmethod
    def of(
        cls, spec: "str | pyspiel.Game", horizon: int | None, discount: DiscountLike | None
    ) -> "_Request":
        game = games.load(spec)
        limit = games.move_limit(game)
        if horizon is not None:
            horizon = limits.whole_number(horizon, "The horizon", limits.MAX_HORIZON)
            near_limit = horizon >= limit - 1  # Soccer counts placing the ball as a move.
        else:
            # A discount takes the place of a default limit, but not of one that the user chose.
            is_written = isinstance(spec, str) and "horizon=" in spec
            is_chosen = is_written or not games.has_default_limit(game)
            near_limit = math.isfinite(limit) and (discount is None or is_chosen)
        return cls(game if near_limit else games.without_limit(game), horizon, discount, near_limit)

    @property
    def until_the_end(self) -> bool:
        return self.horizon is None and self.discount is None

    @property
    def naming(self) -> Naming:
        if not games.text_is_state(self.game):
            return Naming.HISTORY
        return Naming.COUNTED if self.near_limit else Naming.TEXT

    def never_ends(self) -> GameError:
        return GameError(
            f"OpenSpiel's {self.game} need never end: give a `horizon` or a `discount`."
        )


def from_openspiel(
    spec: "str | pyspiel.Game", horizon: int | None = None, discount: DiscountLike | None = None
) -> Game:
    """Import an OpenSpiel game in which the players move at once and see the whole state.

    Args:
        spec: A name with parameters, as for `pyspiel.load_game`, or a `pyspiel.Game`.
        horizon: The number of joint moves. If neither it nor `discount` is given, play goes on to
            the game's own end.
        discount: One discount for all players, or one per player. Given alone, it takes the place
            of the game's default limit on the number of moves.

    Returns:
        A `TabularGame`, or a `Simulator` if the game has too many states and joint actions to list.
        The actions are OpenSpiel's action numbers.

    Raises:
        GameError: If OpenSpiel is not installed or cannot load the game, if the players take turns
            or cannot see the whole state, or if play needs a `horizon` or a `discount` to end.

    Example:
        >>> game = mg.from_openspiel("matrix_rps")
        >>> game.horizon, game.zero_sum
        (1, True)
    """
    request = _Request.of(spec, horizon, discount)
    # Many games always end before their limit, which only a listing without the count can show.
    may_end_sooner = request.near_limit and horizon is None
    with trying_out(f"OpenSpiel's {spec}"):
        with suppress(TooLargeError):
            return _table(request, Naming.TEXT if may_end_sooner else request.naming)
        return _simulator(request, request.naming, None)


def _table(request: _Request, naming: Naming) -> TabularGame:
    scout_naming = request.naming if naming is Naming.TEXT else naming
    lister = Lister(request.game, naming, request.horizon, MOST_CELLS, scout_naming)
    # Any discount lists the same states.
    table = lister.table(0.5 if request.until_the_end else request.discount)
    limit = games.move_limit(request.game)
    if naming is Naming.TEXT and request.near_limit and longest_play(table) >= limit - 1:
        if lister.size.cells * limit > MOST_CELLS:
            raise GameError(
                f"OpenSpiel's {request.game} can last until its own limit of {limit} moves. "
                "Give a shorter `horizon`, or a `discount` in its place."
            )
        return _table(request, Naming.COUNTED)
    if naming is not Naming.HISTORY:
        least = TRIAL_MOVES if games.declares_pay_at_end(request.game) else LONG_TRIAL_MOVES
        moves = least + int(lister.size.cells) // CELLS_PER_TRIAL_MOVE
        if not all(map(lister.plays_like, lister.trial(moves, request.horizon))):
            return _table(request, Naming.HISTORY)
    if not request.until_the_end:
        return table
    if math.isinf(longest := longest_play(table)):
        raise request.never_ends()
    return table.replace(horizon=int(longest), discount=1.0)


def openspiel_simulator(
    spec: "str | pyspiel.Game",
    horizon: int | None = None,
    discount: DiscountLike | None = None,
    reward_range: RewardRangeLike | None = None,
) -> Simulator:
    """Import an OpenSpiel game as a simulator, without listing its states.

    Args:
        spec: A name with parameters, as for `pyspiel.load_game`, or a `pyspiel.Game`.
        horizon: The number of joint moves. If neither it nor `discount` is given, play goes on to
            the game's own end.
        discount: One discount for all players, or one per player. Given alone, it takes the place
            of the game's default limit on the number of moves.
        reward_range: The least and the most reward of one move. By default it follows from the
            utilities that the game declares.

    Returns:
        A simulator whose states are discovered by playing.

    Raises:
        GameError: If OpenSpiel is not installed or cannot load the game, if the players take turns
            or cannot see the whole state, or if play needs a `horizon` or a `discount` to end.
    """
    request = _Request.of(spec, horizon, discount)
    with trying_out(f"OpenSpiel's {spec}"):
        return _simulator(request, request.naming, reward_range)


def _simulator(
    request: _Request, naming: Naming, reward_range: RewardRangeLike | None
) -> Simulator:
    game = request.game
    if request.until_the_end and game.max_game_length() < 1:
        raise request.never_ends()
    driver = PortableDriver(game, naming)
    outline = driver.outline()
    tester = Driver(game, naming)
    moves = list(tester.trial(LONG_TRIAL_MOVES, request.horizon))
    if naming is not Naming.HISTORY and not all(map(tester.plays_like, moves)):
        return _simulator(request, Naming.HISTORY, reward_range)
    if reward_range is None:
        reward_range = games.reward_range(game, _pays_at_end(game, moves))
    return Simulator(
        driver.step,
        horizon=game.max_game_length() if request.until_the_end else request.horizon,
        discount=request.discount,
        reward_range=reward_range,
        zero_sum=_is_zero_sum(request, moves),
        **outline,
    )


def _pays_at_end(game: SpielGame, moves: list[Move]) -> bool:
    pays_sooner = any(
        successor is not None and any(rewards)
        for move in moves
        for _, successor, rewards in move.outcomes
    )
    return games.declares_pay_at_end(game) and not pays_sooner


def _is_zero_sum(request: _Request, moves: list[Move]) -> bool:
    """OpenSpiel's flag is about whole plays, and a matrix game of small payoffs always has it."""
    is_declared = request.game.get_type().utility.name == "ZERO_SUM"
    discounts_differ = np.unique(np.asarray(request.discount)).size > 1
    if not is_declared or discounts_differ or request.game.num_players() != 2:
        return False
    rewards = [rewards for move in moves for _, _, rewards in move.outcomes]
    return all(math.isclose(first, -second, rel_tol=1e-12) for first, second in rewards)


def openspiel_bot(policy: Policy | Solution, player: int, seed: int | None = None) -> "pyspiel.Bot":
    """Turn one player's part of a policy into a bot that plays in OpenSpiel.

    Past the policy's horizon, the bot keeps to the decision rule of the last step. In a state that
    the policy lacks, it picks a legal action uniformly at random.

    Args:
        policy: A policy for a game that was imported from OpenSpiel, or a `Solution` that has one.
        player: The player's number in OpenSpiel.
        seed: It fixes the bot's random choices. Bots that share a correlated policy need the same
            seed, from which they draw their shared signal.

    Returns:
        A `pyspiel.Bot`, whose `step(state)` returns an action number.

    Raises:
        GameError: If OpenSpiel is not installed, if there is no such player, or if the policy is
            correlated and `seed` is left out.

    Example:
        >>> import pyspiel
        >>> policy = mg.Policy.uniform(mg.from_openspiel("matrix_rps"))
        >>> bot = mg.openspiel_bot(policy, player=0, seed=1)
        >>> bot.step(pyspiel.load_game("matrix_rps").new_initial_state()) in (0, 1, 2)
        True
    """
    played = cast(Policy, getattr(policy, "policy", policy))
    if played.correlated and seed is None:
        raise GameError("This policy is correlated: give all of its bots the same `seed`.")
    seat = played.space.players.index(player)
    entropy = np.random.SeedSequence(seed).entropy
    stream = 0 if played.correlated else seat

    class Bot(games.import_pyspiel().Bot):  # type: ignore[misc]
        episode = 0
        last_move = -1

        def restart(self) -> None:
            self.episode += 1
            self.last_move = -1

        def restart_at(self, state: SpielState) -> None:
            self.restart()

        def step(self, state: SpielState) -> int:
            move = moves_made(state)
            if move <= self.last_move:
                self.restart()
            self.last_move = move
            # Keyed by the move, so that a bot that sat some out still shares the others' signal.
            key = np.random.SeedSequence(entropy, spawn_key=(stream, self.episode, move))
            rng = np.random.default_rng(key)
            for naming in Naming:
                name = Namer(state.get_game(), naming).name_from_history(state)
                if name in played.space.states:
                    t = min(move, len(played.rules) - 1)
                    return int(played.sample(t, name, rng)[seat])
            return int(rng.choice(state.legal_actions(seat) or [0]))

    return Bot()
