"""Solvers for the game that is played in one state."""
