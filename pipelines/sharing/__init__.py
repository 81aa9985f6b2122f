"""What leaves the lake: trimmed shards, their card, and the report."""
