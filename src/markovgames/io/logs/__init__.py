"""Recorded play, read into an estimated game."""

from markovgames.io.logs.detection import is_log

__all__ = ["is_log"]
