"""Checks that say whether a wheel will work on a target."""
