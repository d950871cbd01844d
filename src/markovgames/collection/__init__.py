"""Ways to spend simulator calls through a `Run`: tally, explore, cover and play episodes."""
