"""Tests of a simulator's promises, one a file, for both `check` and the spot checks of a run.

None may accuse a sound step, which may draw from a generator of its own. So one difference between
two calls proves nothing, and each test asks for evidence that chance gives less than once in 1e9.
"""
