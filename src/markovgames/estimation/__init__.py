"""What the calls have shown, as plain data. Nothing here calls a simulator."""
