"""The OpenStreetMap crawler and its landing area."""
