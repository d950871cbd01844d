"""`mg.END`, the next state that ends the play."""


class _End(int):
    """The next state that ends the play. It equals -1, so a vectorised step can put it in an array.

    Where states are labels, it is still told apart from a state whose label is -1.
    """

    def __reduce__(self) -> str:
        return "END"


END: int = _End(-1)
