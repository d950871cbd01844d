"""Equilibria of a model, known or estimated: one method per file, behind one protocol."""
