"""The survey: calls that go wherever the ceilings are loose, and that are all kept.

See "The survey" in docs/proof.md. The numbers here affect its cost, and not what it proves.
"""

import numpy as np

from markovgames.certificates.proof.allocation import allocate
from markovgames.certificates.proof.calls import call_arms
from markovgames.certificates.proof.ceilings import LINK_FIGURES, Ceilings, lower_ceilings
from markovgames.certificates.proof.flow import Flow, flow_of
from markovgames.certificates.proof.graph import MOST_LISTED, graph_of
from markovgames.certificates.proof.nodes import Nodes
from markovgames.certificates.proof.noise import noise_share
from markovgames.certificates.proof.opening import nodes_to_open, stakes_of_new_arms
from markovgames.certificates.proof.outcomes import (
    LEAST,
    MOST,
    Arms,
    Entries,
    by_arm,
    no_entries,
    pooled,
)
from markovgames.certificates.proof.subject import Subject
from markovgames.model.game import END
from markovgames.model.rows import row_sums
from markovgames.sampling.returns import Moves, require_promised_returns

FORESIGHT = 4
"""Nodes are opened as if there were up to this many times the calls. A judgement."""

# The cost model that keeps the passes over a repeating step in proportion to the calls. Its times
# are rough figures in nanoseconds, and are fixed, so that no result depends on the machine.

NS_PER_LINK = 400
NS_PER_ENTRY = 12
NS_PER_STEP = 40_000
NS_PER_CALL = 300
"""The time for passes that each call pays for: once when it is made, and once in `settle`."""
NS_PER_ROUND = 5e6
NS_TO_SETTLE = 2e8
"""What any round, and any `settle`, may take besides."""
FLOW_PASSES = 6, 60
SETTLED = 0.02
"""A round's passes stop once all later ones would take under this share off the ceilings' slack."""
WELL_SETTLED = 0.002


class Survey:
    """Keeps a ceiling on every opened node's values. With probability 1 - delta, all always hold.

    Attributes:
        calls: The calls that the ceilings rest on.
        reached: (steps + 1, S) the pairs that play was seen to reach, if states are found.
        stakes: How far the ceilings could still fall, as of the latest round and by its weights.
        noise_share: The share of that which is due to noise, and not to unseen outcomes.
        doubts: (2m,) the bound on the gap as of the latest round. An arm's first calls may all have
            been lucky, and that much may be gained by finding out. It enters no bound.
    """

    def __init__(self, subject: Subject, delta: float) -> None:
        self.subject = subject
        self.nodes = Nodes(subject, delta)
        players = len(subject.game.players)
        nothing = np.zeros(0, np.int64)
        self.arms = Arms(nothing, nothing, np.zeros((0, players), np.int64))
        self._entries, self.outcomes = by_arm(no_entries(players), 0)
        self.known = Ceilings.at_tops(self.nodes.graph, self.nodes.tops)
        self.calls = 0
        self.reached = np.zeros((self.nodes.steps + 1, 0), bool)
        self.stakes = np.inf
        self.noise_share = 0.0
        self.doubts = self.nodes.ranges[0]
        self._visits = np.zeros((2 * players, 0))
        self._is_visited = np.zeros(0, bool)

    @property
    def arm_calls(self) -> np.ndarray:
        return row_sums(self.outcomes.start, self.outcomes.counts)

    @property
    def ceilings(self) -> np.ndarray:
        """(2m, starts): the bounds at the starts."""
        return self.nodes.at_starts(self.known.values, self.nodes.tops[0])

    @property
    def estimates(self) -> np.ndarray:
        """(2m, starts): the same values as the samples show them, or NaN."""
        return self.nodes.at_starts(self.known.estimates, np.nan)

    def sample(
        self,
        budget: int,
        outlook: float,
        weights: np.ndarray,
        upper: float = np.inf,
        forecasts: bool = False,
    ) -> None:
        """Make up to `budget` more calls, and at least one.

        Args:
            outlook: The calls that the survey is likely to make in all.
            weights: (2m, starts) how much a fall in each ceiling is worth.
            upper: The bound on the gap so far, in reward units.
            forecasts: Whether a forecast will follow, which needs the `noise_share`.
        """
        units = np.tile(self.subject.promises.units, 2)
        self.doubts = np.minimum(max(upper, 0) / units, self.nodes.ranges[0])
        flow = self.flow(weights)
        self.stakes = flow.stakes
        if forecasts:
            self.noise_share = noise_share(self.nodes, self.outcomes, self.known, flow)
        self._visits = flow.visits
        self._is_visited = flow.visits.sum(axis=0) > 0
        self._note_reached(flow)
        new_stakes = self._open(flow, min(outlook, FORESIGHT * (self.calls + budget)))
        made = self.arm_calls
        repeats = allocate(np.append(flow.arm_stakes, new_stakes), made, budget)
        self.add(call_arms(self.subject, self.arms, repeats, "survey", made.astype(np.int64)))

    def add(self, entries: Entries) -> None:
        """Keep more calls to the arms, and lower the ceilings."""
        self._require_promised_endings(entries)
        calls = int(entries.counts.sum())
        self.calls += calls
        everything = pooled([self._entries, entries])
        self._entries, self.outcomes = by_arm(everything, len(self.arms.steps))
        self.nodes.make_room()
        self._tighten(NS_PER_ROUND + NS_PER_CALL * calls, SETTLED)

    def settle(self) -> None:
        """Take more time over a step that repeats, in case its ceilings can still fall."""
        if self.nodes.repeats:
            self._tighten(NS_TO_SETTLE + NS_PER_CALL * self.calls, WELL_SETTLED)

    def forecast(self, boost: float) -> np.ndarray:
        """(2m, starts): the ceilings if each arm had `boost` times its calls, after one pass."""
        known = Ceilings(*(part.copy() for part in self.known))
        for t in reversed(range(self.nodes.steps)):
            self._back_up(t, known, boost)
        return self.nodes.at_starts(known.values, self.nodes.tops[0])

    def headroom(self, narrowing: float) -> float:
        """How far the best possible payoff lies above the ceilings, where the latest flow went.

        Each ceiling is first moved to `narrowing` times its distance from its estimate.
        """
        known = self.known
        values = known.values - (1 - narrowing) * np.fmax(known.values - known.estimates, 0)
        tops = np.array([self.nodes.step(t, values).tops for t in range(self.nodes.steps)])
        visited = slice(self._visits.shape[1])  # Later nodes were opened after the flow.
        headrooms = tops[self.nodes.graph.steps[visited]].T - values[:, visited]
        return float((self._visits * np.maximum(headrooms, 0)).sum())

    def flow(self, weights: np.ndarray) -> Flow:
        """The flow that begins with these (2m, starts) weights."""
        passes = np.clip(self._passes(NS_PER_CALL * self.calls / FORESIGHT), *FLOW_PASSES)
        return flow_of(self.nodes, self.outcomes, self.known, weights, self.doubts, int(passes))

    def _tighten(self, nanoseconds: float, tolerance: float) -> None:
        """Back up the visited nodes. A step that repeats gets as many passes as the time allows."""
        known = self.known
        last = self.nodes.steps - 1
        future = self.nodes.lengths[last].max()
        for _ in range(self._passes(nanoseconds) if self.nodes.repeats else 0):
            before = known.values.sum()
            self._back_up(last, known, 1.0)
            slack = np.nansum(known.values - known.estimates)
            if future * (before - known.values.sum()) <= tolerance * slack:
                break
        for t in reversed(range(self.nodes.steps)):
            self._back_up(t, known, 1.0)

    def _back_up(self, t: int, known: Ceilings, boost: float) -> None:
        nodes = self.nodes
        own = nodes.of_step(t)[::-1]  # Those opened later tend to come later in play.
        lower_ceilings(
            nodes.graph,
            self.outcomes,
            nodes.step(t, known.values),
            own[self._is_visited[own]],
            nodes.odds,
            boost,
            known,
            np.empty((MOST_LISTED, LINK_FIGURES)),
        )

    def _passes(self, nanoseconds: float) -> int:
        """The passes over one step that take about this long."""
        entries = len(self.outcomes.counts) / max(len(self.arms.steps), 1)
        links = len(self.nodes.graph.link_arms) / self.nodes.steps
        return 1 + int(nanoseconds / (NS_PER_STEP + links * (NS_PER_LINK + NS_PER_ENTRY * entries)))

    def _open(self, flow: Flow, outlook: float) -> np.ndarray:
        """Open the nodes that are worth their calls, and return the stakes of the new arms."""
        steps, states = nodes_to_open(self.nodes, flow, outlook)
        if not len(steps):
            return np.zeros(0)
        shared = self.subject.game.stationary
        graph, arms = graph_of(self.subject.policy, steps, states, shared)
        self.nodes.add(graph, len(self.arms.steps))
        self.arms = Arms(*map(np.concatenate, zip(self.arms, arms, strict=True)))
        start = np.pad(self.outcomes.start, (0, len(arms.steps)), "edge")
        self.outcomes = self.outcomes._replace(start=start)
        self.known = self.known.joined(Ceilings.at_tops(graph, self.nodes.tops))
        self._is_visited = np.append(self._is_visited, np.ones(len(steps), bool))
        return stakes_of_new_arms(flow, arms, shared)

    def _note_reached(self, flow: Flow) -> None:
        if not self.subject.game.discovers_states:
            return
        graph = self.nodes.graph
        reached = flow.closed_stakes > 0
        reached[graph.steps, graph.states] = self._is_visited
        reached[:, : self.reached.shape[1]] |= self.reached
        self.reached = reached
        self.subject.admit(dict(enumerate(map(np.flatnonzero, reached))))

    def _require_promised_endings(self, entries: Entries) -> None:
        """A move that ends the play is a whole play, which the `return_range` must hold."""
        subject = self.subject
        if subject.game.return_range is None:
            return
        ending = np.flatnonzero((entries.successors == END) & self.arms.is_listed[entries.arms])
        arms = self.arms.take(entries.arms[ending])
        for t in np.unique(arms.steps).tolist():
            own = arms.steps == t
            for moment in LEAST, MOST:
                rewards = entries.moments[ending[own], :, moment] * subject.promises.units
                plays = np.arange(len(rewards))
                ends = np.full(len(rewards), END)
                moves = Moves(t, plays, arms.states[own], arms.ranks[own], rewards, ends)
                require_promised_returns(subject.game, subject.run.space, [moves])
