"""`mg.END`, the next state that ends the play."""


class _End(int):
    """It is -1 in arrays. Where states are labels, it can still be told from a state -1."""

    def __reduce__(self) -> str:
        return "END"


END = _End(-1)
