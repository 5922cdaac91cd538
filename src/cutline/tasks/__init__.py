"""Checked data that knows its kind. Only here is it asked which kind, or whether lazy."""
