"""Results as words and tables, for the terminal, notebooks and the report. It computes nothing."""
