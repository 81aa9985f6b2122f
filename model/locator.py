"""What a model has in common with the same model on roads."""

from typing import Protocol

import numpy as np

from worldtrace.model.tracks import Tracks


class Locator(Protocol):
    def locate(self, tracks: Tracks, at: np.ndarray, at_offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Longitudes and latitudes. Track `i` is asked for the times `at[at_offsets[i]:at_offsets[i + 1]]`."""
