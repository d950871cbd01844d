"""Exact values of a policy, and best responses to it."""
