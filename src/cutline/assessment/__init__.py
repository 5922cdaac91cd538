"""How good a rule, a way of tuning or a system is, with the uncertainty of the answer."""
