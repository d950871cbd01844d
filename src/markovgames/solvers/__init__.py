"""Equilibria of a model, known or estimated: one method a file, behind one protocol."""
