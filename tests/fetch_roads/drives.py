"""A small simulated town and drives in it."""

from worldtrace.pipelines.simulation.drives import Receiver, Simulator
from worldtrace.pipelines.simulation.gpx_files import gpx_bytes
from worldtrace.pipelines.simulation.town import write_town

CENTRE = (-1.86, 38.99)


def town_and_drives(folder, n_drives):
    """The town's extract and each drive's GPX, as bytes."""
    path = folder / "town.osm.pbf"
    write_town(path, seed=0, blocks=16, centre=CENTRE)
    simulator = Simulator.from_osm(path)
    drives = [simulator.drive(0, index, 200, Receiver(hz=1)) for index in range(n_drives)]
    return path.read_bytes(), [gpx_bytes(drive) for drive in drives]
