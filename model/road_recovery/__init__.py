"""Recovery with a map: the matcher gives the route across a gap, and the model the progress along it."""
