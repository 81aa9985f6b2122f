"""From a recording's raw fixes to the pieces worth keeping."""
