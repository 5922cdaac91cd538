"""What a tally and a rule should warn of."""
