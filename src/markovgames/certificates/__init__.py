"""Bounds on the gap of a policy, from samples alone. docs/certificates.md has the argument."""
