"""Solvers for the game in one state: in floats, and in more digits where floats fail."""
