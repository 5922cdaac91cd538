"""Intervals, tests and validation, for any family of rules."""
