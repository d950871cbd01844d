"""One batch contract for calling a game, and an adapter for each kind of game."""
