"""Made-up drives with known figures."""

from dataclasses import dataclass, replace

import numpy as np

from worldtrace.pipelines.cleaning.pieces import MISSING_I32
from worldtrace.pipelines.cleaning.recording import MISSING_I64, Recording
from worldtrace.pipelines.simulation.town import degrees_at

START_S = 1_650_000_000  # 2022-04-15T05:20:00Z
OSLO = (10.75, 59.91)


@dataclass
class Drive:
    """NaN stands for a missing value."""

    seconds: np.ndarray
    lon: np.ndarray
    lat: np.ndarray

    def __getitem__(self, rows):
        return Drive(self.seconds[rows], self.lon[rows], self.lat[rows])

    def recording(self, **fields):
        def whole(values, missing, dtype):
            return np.where(np.isnan(values), missing, np.rint(values)).astype(dtype)

        lon_e7, lat_e7 = (whole(values * 1e7, MISSING_I32, np.int32) for values in (self.lon, self.lat))
        ele_dm = np.full(len(lon_e7), MISSING_I32, np.int32)
        plain = Recording("a" * 24, whole(self.seconds * 1000, MISSING_I64, np.int64), lon_e7, lat_e7, ele_dm)
        return replace(plain, **fields)

    def gpx(self):
        times = np.datetime_as_string(np.rint(self.seconds * 1000).astype("datetime64[ms]"))
        points = (
            f'<trkpt lat="{lat:.7f}" lon="{lon:.7f}"><ele>12.5</ele><time>{time}Z</time></trkpt>'
            for time, lon, lat in zip(times, self.lon, self.lat, strict=True)
        )
        return f'<gpx version="1.1"><trk><trkseg>{"".join(points)}</trkseg></trk></gpx>'.encode()


def drive(speed_mps, heading_deg=90.0, origin=OSLO, hz=1.0, start_s=START_S):
    """A fix for each entry of `speed_mps`."""
    step_m, heading = np.append(0, speed_mps[1:]) / hz, np.radians(heading_deg)
    lon, lat = degrees_at(origin, np.cumsum(step_m * np.sin(heading)), np.cumsum(step_m * np.cos(heading)))
    return Drive(start_s + np.arange(len(step_m)) / hz, lon, lat)


def varying(n_fixes, mean_mps=14.0, hz=1.0):
    """Speeds that rise and fall by a tenth, as real ones do."""
    return mean_mps * (1 + 0.1 * np.sin(np.arange(n_fixes) / hz / 7))
