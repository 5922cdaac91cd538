"""The public functions and their results, and the dispatch that they share."""
