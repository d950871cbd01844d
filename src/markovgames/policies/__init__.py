"""Policies, the forms in which users give them, and their alignment with a game."""
