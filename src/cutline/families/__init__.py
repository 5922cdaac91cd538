"""A module for each family of rules, with the findings that it raises."""
