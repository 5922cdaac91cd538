"""From inputs, through a tally and a search, to a rule."""
