"""What `equilibria` returns."""

from markovgames.results.phrases import per_player
from markovgames.results.solution import Solution

INCOMPLETE = "The list may be incomplete: more tries, or another seed, may find others."


class Equilibria(list[Solution]):
    """A list that prints one line for each equilibrium, and says that it may be incomplete."""

    @property
    def headline(self) -> str:
        first = self[0]
        kind = "Nash" if first.exact else "approximate Nash"
        model = "" if first.shocks is None else f" under {first.shocks}"
        return f"{len(self)} {kind} equilibri{'um' if len(self) == 1 else 'a'}{model}"

    def __repr__(self) -> str:
        if not self:
            return super().__repr__()
        name = "values" if self[0].exact else "estimated values"
        lines = [
            f"  [{k}] {name}  {per_player(own.policy.space, own.values @ own.start_weights)}"
            + ("" if own.estimated_gap is None else f"; gap about {own.estimated_gap.value:.3g}")
            for k, own in enumerate(self)
        ]
        return "\n".join([self.headline, *lines, INCOMPLETE])
