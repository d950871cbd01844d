"""Markov policies: what all players do at each step, in each state."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.display import MOST_ROWS, card, likeliest
from markovgames.model.game import Game, require_game
from markovgames.model.labels import RecordedLabels, TypedLabels
from markovgames.model.space import Space, in_label_order
from markovgames.model.types import Label
from markovgames.policies import profiles
from markovgames.policies.matching import find_recorded, goes_by_label, match_states, origins
from markovgames.policies.policy_function import PolicyFunction
from markovgames.policies.relabelling import Relabelling
from markovgames.policies.rules import Mixture, Rule

if TYPE_CHECKING:
    import pandas as pd

PolicyFunctionLike: TypeAlias = Callable[..., object]
"""A function of `(t, state)`, or of the state alone, as `Policy.from_function` describes."""

TAIL = 1e-12
"""Without a horizon, a function is asked about steps until this share of the return is left.

Chosen by judgement.
"""


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A Markov policy: how all the players act, at each step and in each state.

    It may be independent, or correlated by a shared random signal. Take one from a `Solution`, or
    make one with `uniform`, `from_marginals`, `from_joint`, `from_function`, `from_frame` or
    `load`. Give states and players by label or, where the labels are not numbers, by position.

    Attributes:
        space: The labels of the `players`, `states` and `actions` that the policy is for.
        rules: The decision rule of each step. The last repeats from then on.
        known: None if the policy was made for every step and state. Otherwise `(steps, S)` booleans
            that mark the pairs that it was made for. Play was not seen to reach the others, and the
            policy is uniform there.
        partial: Whether the game may have states that `space` lacks.
        horizon: The horizon of the game that it was made for, if the rules depend on it.
        function: The function behind the policy, if that must still be asked about states that are
            found by playing. Otherwise None.

    Example:
        >>> policy = mg.Policy.uniform(mg.games.big_match())
        >>> policy.marginal("row", 0, "live")
        array([0.5, 0.5])
        >>> policy.joint(0, "live")
        array([[0.25, 0.25],
               [0.25, 0.25]])
    """

    space: Space
    rules: Sequence[Rule]
    known: np.ndarray | None = None
    partial: bool = False
    horizon: int | None = None
    function: PolicyFunctionLike | None = None

    @classmethod
    def uniform(cls, game: Game) -> "Policy":
        """Make the policy in which each player picks a legal action uniformly at random.

        Args:
            game: The game to play.

        Returns:
            An independent policy that is the same at every step.
        """
        space = require_game(game).space
        return cls(space, [Mixture.uniform(space)], partial=game.discovers_states)

    @classmethod
    def from_marginals(
        cls, marginals: Sequence[ArrayLike] | np.ndarray, game: Game | None = None
    ) -> "Policy":
        """Make an independent policy from each player's action probabilities.

        Args:
            marginals: One array per player, of shape `(S, Ai)`, or `(H, S, Ai)` if it varies by
                step. The last axis adds up to 1.
            game: The game whose labels the policy takes, and against which it is checked. Without
                it, states, players and actions are known by position.

        Returns:
            The policy in which each player draws its own action from its array.

        Raises:
            GameError: If the arrays are not probabilities, or do not fit each other or the game.

        Example:
            >>> game = mg.games.big_match()  # It has three states.
            >>> row = np.tile([0.1, 0.9], (3, 1))
            >>> column = np.full((3, 2), 0.5)
            >>> mg.Policy.from_marginals([row, column], game).marginal("row", 0, "live")
            array([0.1, 0.9])
        """
        if game is not None and isinstance(marginals, list | tuple):
            pairs = zip(marginals, require_game(game).actions, strict=False)
            ordered = [in_label_order(own, game.states, actions) for own, actions in pairs]
            marginals = [*ordered, *marginals[len(ordered) :]]
        space, rules = profiles.rules_of_marginals(marginals)
        return cls(space, rules)._for(game)

    @classmethod
    def from_joint(cls, joint: ArrayLike, game: Game | None = None) -> "Policy":
        """Make a correlated policy from the probabilities of joint actions.

        Args:
            joint: `(H, S, A1..Am)` probabilities, which add up to 1 for each step and state.
            game: The game whose labels the policy takes, and against which it is checked. Without
                it, states, players and actions are known by position.

        Returns:
            The policy in which a shared signal draws the joint action.

        Raises:
            GameError: If the array does not hold probabilities, or does not fit the game.
        """
        space, rules = profiles.rules_of_joint(joint)
        return cls(space, rules)._for(game)

    @classmethod
    def from_function(
        cls, function: PolicyFunctionLike, game: Game, space: Space | None = None
    ) -> "Policy":
        """Make a policy by asking a function about every step and state of a game.

        Without a horizon, the function is asked about each step until the discount leaves 1e-12 of
        the return. A function of the state alone is asked about one step only.

        Args:
            function: `function(t, state)` or `function(state)`. It returns one entry per player:
                an action, a dict of actions and probabilities, or `(Ai,)` probabilities. For
                correlated play it returns one dict of joint actions and probabilities instead. It
                must not draw its action at random, and some queries are repeated to check that.
            game: The game to play.
            space: The states to ask about, in place of the game's. The package passes those that a
                run has found by playing; you can leave it out.

        Returns:
            The function's answers, as a policy.

        Raises:
            GameError: If the function fails, gives an invalid answer, or answers at random.

        Example:
            >>> def cautious(state):
            ...     return {"top": 0.25, "bottom": 0.75}, "left"
            >>> policy = mg.Policy.from_function(cautious, mg.games.big_match())
            >>> policy.marginal("row", 0, "live")
            array([0.25, 0.75])
        """
        known = getattr(require_game(game), "known", None)
        has_more_states = game.discovers_states and space is None
        space = space or game.space
        asked = PolicyFunction(function)
        if known is not None and not asked.takes_step:
            known = known.any(axis=0, keepdims=True)
        if asked.takes_step and game.duration.is_endless:
            rules = asked.endless_rules(space, game.duration.truncation_horizon(TAIL))
        else:
            steps = range(game.duration.horizon_or(1)) if asked.takes_step else range(1)
            every = np.arange(len(space.states))
            rules = [
                asked.rule(space, t, every if known is None else every[known[t]]) for t in steps
            ]
        asked.require_repeatable(space)
        horizon = game.horizon if len(rules) > 1 else None
        source = function if has_more_states else None
        return cls(space, rules, known, game.discovers_states, horizon, source)

    def _for(self, game: Game | None) -> "Policy":
        if game is None:
            return self
        horizon = require_game(game).horizon if len(self.rules) > 1 else None
        return replace(policy_for(game, self), horizon=horizon)

    @property
    def correlated(self) -> bool:
        """Whether the players need a shared random signal."""
        return any(rule.correlated for rule in self.rules)

    @property
    def nbytes(self) -> int:
        """The memory that the decision rules take, in bytes."""
        return sum(rule.nbytes for rule in set(self.rules))

    def rule(self, t: int) -> Rule:
        """The decision rule of step `t`. A step that the policy does not have is refused.

        :meta private:
        """
        last = math.inf if self.horizon is None else self.horizon - 1
        if not isinstance(t, int | np.integer) or not 0 <= t <= last:
            steps = "from 0" if self.horizon is None else f"from 0 to {last}"
            raise GameError(f"There is no step {t!r}: steps count {steps}.")
        return self.rules[min(t, len(self.rules) - 1)]

    def knows(self, t: int, state: Hashable) -> bool:
        """Whether the policy was made for a step and a state.

        Args:
            t: The step, counted from 0.
            state: The state's label.

        Returns:
            False if the policy lacks the state, or play was not seen to reach it at that step.
        """
        s = self.space.states.find(state)
        return s is not None and (self.known is None or self.known[min(t, len(self.known) - 1), s])

    def require_known(self, t: int, states: np.ndarray) -> None:
        """Refuse to play in states, given by position, that this policy claims but lacks.

        :meta private:
        """
        if self.known is None or self.partial:
            return
        lacking = states[~self.known[min(t, len(self.known) - 1), states]]
        if len(lacking):
            raise GameError(
                f"The policy says nothing for {self.space.place(t, lacking[0])}, which play can "
                "reach. Make a policy for this start or, in a table, add the rows or a column "
                "`otherwise` with the word `uniform`."
            )

    def _position(self, t: int, state: Hashable) -> int:
        """The state's position, if what is played there at step `t` can be told."""
        s = self.space.states.index(state)
        self.rule(t)
        if self._names_its_actions and not self.knows(t, state):
            raise GameError(
                f"The table has no rows for {self.space.place(t, s)}, and only the game knows "
                "which actions are legal there."
            )
        return s

    @property
    def _names_its_actions(self) -> bool:
        """Whether its space has only the actions that a table names, not all the legal ones."""
        return isinstance(self.space.states, TypedLabels) and not self.space.all_legal

    def joint(self, t: int, state: Hashable) -> np.ndarray:
        """The probability of each joint action, at one step and in one state.

        Args:
            t: The step, counted from 0.
            state: The state's label.

        Returns:
            `(A1..Am)` probabilities, with one axis per player. Illegal actions have probability 0.

        Raises:
            TooLargeError: If there are too many joint actions. Use `marginal` or `sample` then.
            GameError: If there is no such step or state.
        """
        space = self.space
        s = self._position(t, state)
        size = 16.0 * math.prod(space.shape)
        limits.require_memory(size, "The array of joint actions", "Use `marginal` or `sample`.")
        joint = np.zeros(space.shape)
        legal = np.ix_(*(space.legal(s, i) for i in range(len(space.players))))
        joint[legal] = self.rule(t).joint(space, s).reshape(space.counts[s])
        return joint

    def marginal(self, player: Hashable, t: int, state: Hashable) -> np.ndarray:
        """The probability of each of one player's actions, at one step and in one state.

        Args:
            player: The player's label.
            t: The step, counted from 0.
            state: The state's label.

        Returns:
            `(Ai,)` probabilities, in the order of `game.actions`. Illegal actions have 0.

        Raises:
            GameError: If there is no such player, step or state.
        """
        space = self.space
        i = space.players.index(player)
        s = self._position(t, state)
        marginal = np.zeros(space.shape[i])
        marginal[space.legal(s, i)] = self.rule(t).marginal(space, s, i)
        return marginal

    def sample(self, t: int, state: Hashable, rng: np.random.Generator) -> tuple[Label, ...]:
        """Draw a joint action. This is how to play a correlated policy.

        Args:
            t: The step, counted from 0.
            state: The state's label.
            rng: The source of the random numbers.

        Returns:
            One action label per player.

        Raises:
            GameError: If there is no such step or state.
        """
        states = np.array([self._position(t, state)])
        ranks = self.rule(t).draw(self.space, states, np.random.default_rng(rng))
        return self.space.action_labels(self.space.positions(states, ranks)[0])

    def independent(self) -> "Policy":
        """Drop the correlation between the players.

        Returns:
            The policy in which each player draws its own action from its marginal. If this policy
            is a correlated equilibrium, that one need not be an equilibrium.
        """
        if not self.correlated:
            return self
        states = len(self.space.states)
        rules = [Mixture.product(rule.marginals(self.space), states) for rule in self.rules]
        return Policy(self.space, rules, self.known, self.partial, self.horizon)

    def on(self, space: Space) -> "Policy":
        """This policy in another game's numbering. A partial one is uniform in states it lacks.

        :meta private:
        """
        if space is self.space:
            return self
        if not goes_by_label(self.space, space):
            origin = match_states(self.space, space, self.partial)
            return self._moved(space, origin, self._names_its_actions)
        relabelling = Relabelling(self.space, space)
        partial = self.partial or isinstance(self.space.states, RecordedLabels)
        found = find_recorded(self.space.states, space.states)
        origin = origins(self.space, space, found, partial)
        renumbered = {rule: relabelling.renumbered(rule) for rule in set(self.rules)}
        rules = [renumbered[rule] for rule in self.rules]
        policy = Policy(relabelling.source, rules, self.known, partial, self.horizon)
        return replace(policy._moved(relabelling.target, origin, True), space=space)

    def _moved(self, space: Space, origin: np.ndarray, legality_differs: bool) -> "Policy":
        """This policy on a space with the same players and actions, whose state s was origin[s]."""
        known = self.known
        if (origin < 0).any() and known is None:
            known = np.ones((1, len(self.space.states)), bool)
        known = None if known is None else known[:, origin] & (origin >= 0)
        converted: dict[Rule, Rule] = {}
        for t, rule in enumerate(self.rules):
            if rule in converted:
                continue
            sources = origin
            if known is not None and legality_differs:  # Uniform over all that is legal.
                sources = np.where(known[min(t, len(known) - 1)], origin, -1)
            converted[rule] = profiles.convert(rule, self.space, space, sources, t)
        rules = [converted[rule] for rule in self.rules]
        return Policy(space, rules, known, self.partial, self.horizon)

    def require_listed(self) -> None:
        """Refuse to export a policy that is still a function in most states.

        :meta private:
        """
        if self.function is not None:
            raise GameError(
                "This policy is a function, in a game whose states are found by playing, so it "
                "cannot be listed. Keep the function itself, or give the game its `states`."
            )

    def to_frame(self) -> "pd.DataFrame":
        """List the policy as a table, which `Policy.from_frame` reads back.

        Returns:
            For independent play, one row per step, state, player and action, with its
            `probability`. Correlated play is listed by joint action, or as a mixture of independent
            components.

        Raises:
            GameError: If the policy is still a function in states that are found by playing.
        """
        from markovgames.io.tables.write_policy import policy_to_frame

        return policy_to_frame(self)

    @staticmethod
    def from_frame(frame: "pd.DataFrame", game: Game) -> "Policy":
        """Read a policy from a table, such as one that you typed or that `to_frame` made.

        Args:
            frame: For independent play, the columns `state`, `player`, `action`, `probability` and
                optionally `step`. The page on policies describes the forms for correlated play.
            game: The game whose states, players and actions the table names.

        Returns:
            The policy that the table describes.

        Raises:
            GameError: If a row is invalid, or the table lacks a state that play can reach.
        """
        from markovgames.io.tables.read_policy import policy_from_frame

        return policy_from_frame(frame, game)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the table of `to_frame` to a file.

        Args:
            path: A CSV file, or an Excel file that ends in `.xlsx`.

        Raises:
            GameError: If the policy cannot be listed, or a label has no text that identifies it.
        """
        from markovgames.io.tables.write_policy import save_policy

        save_policy(self, path)

    @staticmethod
    def load(path: str | PathLike[str], game: Game) -> "Policy":
        """Read a policy from a file that holds a table, as `from_frame` describes.

        Args:
            path: A CSV file, or an Excel file that ends in `.xlsx`.
            game: The game whose states, players and actions the table names.

        Returns:
            The policy that the table describes.

        Raises:
            GameError: If a row is invalid, or the table lacks a state that play can reach.
        """
        from markovgames.io.tables.read_policy import load_policy

        return load_policy(path, game)

    def __repr__(self) -> str:
        steps = "stationary" if len(self.rules) == 1 else f"{len(self.rules):,} steps"
        kind = "correlated" if self.correlated else "independent"
        return f"<Policy: {self.space}, {steps}, {kind}>"

    def _repr_html_(self) -> str:
        space = self.space
        known = range(len(space.states)) if self.known is None else np.flatnonzero(self.known[0])
        states = [space.states[int(s)] for s in known[:MOST_ROWS]]
        columns = {"state": [space.states.text(int(s)) for s in known[:MOST_ROWS]]}
        for i, player in enumerate(space.players):
            names = space.actions[i].texts()
            plays = [likeliest(names, self.marginal(player, 0, s).tolist()) for s in states]
            columns[f"player {player}"] = plays
        note = f"Each player's chances at step 0, in {len(states)} of {len(known):,} states."
        return card(repr(self)[1:-1], columns, [note, "`to_frame()` has the whole policy."])


def policy_in(given: Any) -> Any:
    """The policy of a solution, or the function behind a policy that needs it."""
    policy = getattr(given, "policy", given)
    return (policy.function or policy) if isinstance(policy, Policy) else policy


def policy_for(game: Game, given: Any, space: Space | None = None) -> Policy:
    """What a user passed as a policy, checked against the game and put in its numbering."""
    given = policy_in(given)
    if callable(given):
        return Policy.from_function(given, game, space)
    if not isinstance(given, Policy):
        raise GameError(
            f"Expected a Policy or a function of (t, state), not {type(given).__name__}. "
            "Wrap arrays with Policy.from_marginals or Policy.from_joint."
        )
    if game.duration.is_endless:  # Its last step repeats.
        given = replace(given, horizon=None)
    else:
        _require_horizon(given, game)
    policy = given.on(space or game.space)
    if policy.known is not None and not policy.known[0, game.starts].any():
        policy.require_known(0, game.starts)  # It was made for other starts.
    return policy


def _require_horizon(policy: Policy, game: Game) -> None:
    horizon = game.duration.most_steps
    steps = policy.horizon or (len(policy.rules) if len(policy.rules) > 1 else None)
    cut_short = game.duration.fades and policy.horizon is None and (steps or 0) <= horizon
    if steps is not None and steps != horizon and not cut_short:
        raise GameError(f"The policy is for a horizon of {steps}, but the game has {horizon}.")
