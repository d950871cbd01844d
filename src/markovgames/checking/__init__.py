"""Tests of a simulator's promises: in full for `check`, and as spot checks in every run."""
