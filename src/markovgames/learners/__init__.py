"""The methods that learn from simulator calls, one per file or folder."""
