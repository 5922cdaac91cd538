"""What new scores say of a rule, with few labels or none."""
