"""The steps from a request to a compiled wheel."""
