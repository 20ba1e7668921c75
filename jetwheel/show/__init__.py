"""Printing, for people and as JSON. Nothing here decides anything."""
