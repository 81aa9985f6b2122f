import gzip
import json
from collections import Counter

import numpy as np
import pytest

from worldtrace.pipelines.outlines import read_outlines
from worldtrace.pipelines.places import nearest_places
from worldtrace.pipelines.trajectory_rows import split_of
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.rules import EnrichSettings


@pytest.mark.parametrize(
    ("lon", "lat", "country", "timezone"),
    [
        (105.85, 21.03, "VN", "Asia/Bangkok"),  # Hanoi
        (10.75, 59.91, "NO", "Europe/Oslo"),
        (7.815, 48.573, "DE", "Europe/Berlin"),  # Kehl, across the Rhine from Strasbourg
        (7.75, 48.58, "FR", "Europe/Paris"),
        (-81.11, 24.71, "US", "America/New_York"),  # the highway over the sea to Key West
        (-179.98, -16.78, "FJ", "Pacific/Fiji"),
    ],
)
def test_the_nearest_place_gives_country_and_zone(lon, lat, country, timezone):
    (place,) = nearest_places(np.array([lon]), np.array([lat])).to_pylist()
    assert (place["country"], place["timezone"]) == (country, timezone)


def test_splits_have_their_shares_and_never_move():
    splits = Counter(split_of(str(key), EnrichSettings()) for key in range(20_000))
    assert splits == pytest.approx({"train": 17_000, "validation": 1000, "test": 2000}, rel=0.1)
    assert "".join(split_of(str(key), EnrichSettings())[1] for key in range(24)) == "rrrerrrrrrrrrrrrrrrrrrrr"


def test_outlines_take_the_three_letter_code_where_the_short_one_is_missing(tmp_path):
    square = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}
    codes = [{"ISO_A2": "-99", "ADM0_A3": "NOR"}, {"Country": "de"}, {"ISO_A2": "-99"}]
    features = [{"geometry": square, "properties": properties} for properties in codes]
    path = tmp_path / "outlines.geojson.gz"
    path.write_bytes(gzip.compress(json.dumps({"features": features}).encode("utf-8-sig")))
    assert read_outlines(str(path))["country"].to_pylist() == ["NO", "DE"]


IN_METRES = {"type": "Polygon", "coordinates": [[[0, 0], [5e5, 0], [5e5, 6e6], [0, 0]]]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<html>", "not GeoJSON.*line 1"),
        ("[]", "not a GeoJSON feature collection"),
        ('{"features": []}', "no polygon"),
        (json.dumps({"features": [{"geometry": IN_METRES, "properties": {"iso_a2": "SE"}}]}), "SE is not.*degrees"),
    ],
)
def test_bad_outlines_are_named(tmp_path, content, cause):
    (tmp_path / "outlines.json").write_text(content)
    with pytest.raises(UserError, match=cause):
        read_outlines(str(tmp_path / "outlines.json"))


def test_natural_earth_is_read(shared_data):
    outlines = read_outlines(str(shared_data / "boundaries/ne_50m_admin_0_countries.geojson.gz"))
    assert {"FR", "NO", "FJ", "VN"} <= set(outlines["country"].to_pylist())
