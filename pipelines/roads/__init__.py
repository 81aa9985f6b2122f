"""OpenStreetMap files to tiles of drivable roads."""
