"""What a game, a policy and a result are. Depends on nothing else in the package."""
