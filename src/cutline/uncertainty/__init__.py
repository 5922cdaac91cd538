"""Intervals and resampling. Like the other kernels, they know nothing of tasks."""
