"""Nash equilibria of general-sum games. docs/nash.md explains the method."""
