"""Optimistic Nash value iteration, a baseline."""
