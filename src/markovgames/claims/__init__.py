"""Experiments that set the paper's claims beside measurements."""

from markovgames.claims.report import check_claims, refresh_page

__all__ = ["check_claims", "refresh_page"]
