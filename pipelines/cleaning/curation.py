"""Which kept pieces get the `curated` flag."""

import numpy as np

from worldtrace.pipelines.cleaning.pieces import Piece
from worldtrace.pipelines.geo import distance_m, east_north_m
from worldtrace.pipelines.kernels import allocating_kernel
from worldtrace.schemas.settings import Settings

_REVISIT_CELL_M, _REVISIT_AFTER_M = 40, 500


def is_curated(piece: Piece, settings: Settings) -> bool:
    """No sparse stretch, no long stop, and no return to a place passed earlier."""
    if (piece.seconds[1:] - piece.seconds[:-1]).max() > settings.enrich.curated_max_gap_s:
        return False
    if np.count_nonzero(piece.stops(settings.cuts.stop_radius_m, settings.enrich.curated_max_stop_s)):
        return False
    cells, along_m = _cells(piece.lon, piece.lat)
    return not _revisits(cells, cells.argsort(kind="stable"), along_m)


@allocating_kernel
def _cells(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each fix's cell in two grids, as near points may lie either side of a line of one, and how far along it is."""
    cells, along_m = np.zeros((2, len(lon))), np.zeros(len(lon))
    for fix in range(1, len(lon)):
        east_m, north_m = east_north_m(lon[0], lat[0], lon[fix], lat[fix])
        along_m[fix] = along_m[fix - 1] + distance_m(lon[fix - 1], lat[fix - 1], lon[fix], lat[fix])
        for grid in range(2):
            column, row = east_m / _REVISIT_CELL_M + grid / 2, north_m / _REVISIT_CELL_M + grid / 2
            cells[grid, fix] = np.floor(column) * 2**20 + np.floor(row)
    return cells, along_m


@allocating_kernel
def _revisits(cells: np.ndarray, order: np.ndarray, along_m: np.ndarray) -> bool:
    for grid in range(2):
        for rank in range(1, len(along_m)):
            earlier, later = order[grid, rank - 1], order[grid, rank]
            if cells[grid, earlier] == cells[grid, later] and along_m[later] - along_m[earlier] > _REVISIT_AFTER_M:
                return True
    return False
