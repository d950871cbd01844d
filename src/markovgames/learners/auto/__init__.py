"""The default method, which picks one of the others."""
