"""Reading and rewriting wheel files."""
