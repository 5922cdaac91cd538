"""Functions of the four confusion counts. Nothing here knows of data."""
