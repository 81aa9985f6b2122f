"""The work itself, free of Spark and torch."""
