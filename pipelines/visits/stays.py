"""Where a person stood still, from GPS at any rate, and the grid that turns those spots into places."""

import numpy as np
from numba import njit

from worldtrace.pipelines.geo import METRES_PER_DEGREE, distance_m, wrap_degrees

_STRAY_FIXES, _STRAY_S = 3, 120
_ALONE_S = 1500


@njit(cache=True)
def find_stays(
    time_s: np.ndarray, lon: np.ndarray, lat: np.ndarray, radius_m: float, min_stay_s: int, max_gap_s: int
) -> np.ndarray:
    """Rows of start, end, longitude and latitude, from fixes in order of time.

    A stay is a run of fixes near their own centre that lasts long enough, or that is so far in time from all other
    fixes that nothing shows a movement. It gives a row for each stretch between silences.
    """
    n = len(time_s)
    stays, n_stays, first = np.empty((n, 4)), 0, 0
    while first < n:
        centre_lon, centre_lat, weight, last, fix = lon[first], lat[first], 1.0, first, first + 1
        while fix < n:
            gap_s = time_s[fix] - time_s[last]
            if fix > last + 1 and (fix - last > _STRAY_FIXES + 1 or gap_s > _STRAY_S):
                break
            # Both ends of a gap count for half of it, so the centre is where the time was spent, not the way in.
            half_s = min(gap_s, max_gap_s) / 2
            share = half_s / (weight + half_s)
            held_lon = centre_lon + share * wrap_degrees(lon[last] - centre_lon)
            held_lat = centre_lat + share * (lat[last] - centre_lat)
            reach_m = radius_m * (2 if gap_s > max_gap_s else 1)  # a receiver takes a while to find itself again
            if distance_m(held_lon, held_lat, lon[fix], lat[fix]) <= reach_m:
                weight += 2 * half_s
                centre_lon = held_lon + half_s / weight * wrap_degrees(lon[fix] - held_lon)
                centre_lat = held_lat + half_s / weight * (lat[fix] - held_lat)
                last = fix
            fix += 1
        is_alone = first == 0 or time_s[first] - time_s[first - 1] >= _ALONE_S
        is_alone &= last == n - 1 or time_s[last + 1] - time_s[last] >= _ALONE_S
        if is_alone or time_s[last] - time_s[first] >= min_stay_s:
            for fix in range(first, last + 1):
                if fix == last or time_s[fix + 1] - time_s[fix] > max_gap_s:
                    stays[n_stays, 0], stays[n_stays, 1] = time_s[first], time_s[fix]
                    stays[n_stays, 2], stays[n_stays, 3] = wrap_degrees(centre_lon), centre_lat
                    n_stays, first = n_stays + 1, fix + 1
        first = last + 1
    return stays[:n_stays]


def grid_cells(lon: np.ndarray, lat: np.ndarray, grid_m: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The id and centre of each position's cell. Each row of the grid has as many cells as keeps them square."""
    n_rows = round(180 * METRES_PER_DEGREE / grid_m)
    row = np.minimum((lat + 90) / 180 * n_rows, n_rows - 1).astype(np.int64)
    centre_lat = (row + 0.5) / n_rows * 180 - 90
    n_columns = np.ceil(2 * n_rows * np.cos(np.radians(centre_lat))).astype(np.int64)
    column = ((lon + 180) / 360 * n_columns).astype(np.int64) % n_columns
    ids = np.array([f"{grid_m}m:{y}:{x}" for y, x in zip(row.tolist(), column.tolist(), strict=True)], object)
    return ids, ((column + 0.5) / n_columns * 360 - 180).round(6), centre_lat.round(6)
