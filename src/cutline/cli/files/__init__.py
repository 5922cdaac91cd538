"""The one reader that every command uses."""
