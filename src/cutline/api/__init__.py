"""A module for each public function, beside its result type."""
