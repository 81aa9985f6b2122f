"""The form of every id that comes from content."""

ID_PATTERN = "^[0-9a-f]{24}$"
