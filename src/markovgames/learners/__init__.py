"""Methods that learn from simulator calls, one a file, and the parts that they share."""
