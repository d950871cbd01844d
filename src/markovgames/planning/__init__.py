"""Dynamic programming on stored tables, known or estimated."""
