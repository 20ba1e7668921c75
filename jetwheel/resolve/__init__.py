"""Resolves and installs requirements. This is the only place that runs uv."""

# The pattern of a package's or an extra's name.
NAME = r"[A-Za-z0-9][\w.-]*"
