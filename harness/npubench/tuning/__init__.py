"""Searches the keys that a matrix leaves open."""
