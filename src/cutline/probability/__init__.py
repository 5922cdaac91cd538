"""Calibration curves, and the decisions with the best expected value."""
