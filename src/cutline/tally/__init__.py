"""The weight of each class at each score, from memory or from a lazy engine."""
