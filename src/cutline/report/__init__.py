"""Showing results: in the terminal, as plots and as HTML. Nothing here computes."""
