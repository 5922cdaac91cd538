"""Active learning: which rows to label, and what a few labels show of a whole pool."""
