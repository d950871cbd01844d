"""Proofs of a policy's gap from simulator calls. docs/proof.md has the argument."""
