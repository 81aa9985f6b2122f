import csv

import pytest

from tests.sources.samples import items_of
from worldtrace.pipelines.sources.rows import TraceRows
from worldtrace.pipelines.sources.trace import Trace


def test_gpx_of_many_writers_gives_the_counts_of_its_elements(shared_data):
    with open(shared_data / "gpx/expected.tsv") as file:
        expected = list(csv.reader(file, delimiter="\t"))[1:]
    assert len(expected) == 51
    for name, *counts, _ in expected:
        rows = TraceRows()
        for item in items_of(shared_data / "gpx" / name):
            (rows.add if isinstance(item, Trace) else rows.add_refusal)(item)
        found = rows.take().select(["n_tracks", "n_segments", "n_points", "n_timed"])
        assert [sum(column.to_pylist()) for column in found] == list(map(int, counts)), name


@pytest.mark.parametrize(
    ("pattern", "options", "n_traces", "n_fixes"),
    [
        ("corpora/geolife/*.xz", {}, 5186, 6_652_764),
        ("corpora/tdrive/*.xz", {"format": "tdrive"}, 25 + 123, 1_205_835 + 172_602),
        ("corpora/chicago-shuttles/*.xz", {"format": "chicago"}, 889, 118_360),
        ("corpora/columbus-cars/*", {}, 90, 84_603),
        ("corpora/envirocar/*", {}, 89, 36_579),
        ("corpora/rabat-twizy/*", {"dates": "mdy"}, 14, 47_740),
        ("corpora/porto/*", {}, 1254 - 1, 58_040),  # one trip is empty
        ("corpora/chengdu-taxi/*", {}, 1132, 40_531),
        ("corpora/foursquare-nyc/*", {"format": "checkins"}, 872, 185_003),
        ("corpora/studentlife/*", {"format": "checkins"}, 39, 159_173),
        ("corpora/hangzhou-movr/*", {"format": "calls"}, 80, 20_836),
        ("matching/kubicka2015/*.track", {"columns": "lon,lat,time"}, 67, 176_303),
        ("matching/seattle_newson_krumm/gps_data.txt", {}, 1, 7531),
        ("matching/hof_fcd/points.csv.gz", {}, 176, 9742),
        ("matching/athens_buses/traces.csv.gz", {}, 129, 2840),
    ],
)
def test_real_sets_give_their_published_counts(shared_data, pattern, options, n_traces, n_fixes):
    sizes = [
        len(item) for path in shared_data.glob(pattern) for item in items_of(path, **options) if isinstance(item, Trace)
    ]
    assert (len(sizes), sum(sizes)) == (n_traces, n_fixes)
