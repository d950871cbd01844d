"""Games and solutions as `.npz` files. Each module writes one thing, and reads it back."""
