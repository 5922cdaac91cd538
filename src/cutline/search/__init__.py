"""Ways of choosing a cut from a tally."""
