"""Limits on files: far above real use, so that a wrong or hostile file is refused quickly."""

LONGEST_LINE = 16 * 2**20
MOST_COLUMNS = 100_000
LARGEST_WORKBOOK = 4 * 2**30
