"""Other libraries: their games in, and our policies out."""
