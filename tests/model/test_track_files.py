import io

import numpy as np
import pyarrow.csv
import pytest

import worldtrace
from worldtrace.cli import main
from worldtrace.pipelines.geo import distance_m


def write_gpx(path, *tracks):
    def point(lon, lat, second):
        time = np.datetime64(1_700_000_000 + int(second), "s")
        return f'<trkpt lat="{lat}" lon="{lon}"><ele>7</ele><time>{time}Z</time></trkpt>'

    body = "".join(f"<trk><trkseg>{''.join(map(point, *track, strict=False))}</trkseg></trk>" for track in tracks)
    path.write_text(f'<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">{body}</gpx>')
    return str(path)


def printed(capsysbinary):
    out, err = capsysbinary.readouterr()
    return pyarrow.csv.read_csv(io.BytesIO(out)), err.decode()


def test_recover_fills_every_second_and_keeps_the_fixes(tmp_path, drives, capsysbinary):
    lon, lat, seconds = (values[:96] for values in drives[1])
    track = write_gpx(tmp_path / "track.gpx", (lon[::5], lat[::5], seconds[::5]))
    main(["recover", track])
    points, note = printed(capsysbinary)
    assert note == "76 points filled in among 20 fixes\n"
    assert points["seconds"].to_pylist() == seconds.tolist()
    assert points["is_observed"].to_pylist() == (seconds % 5 == 0).tolist()
    missed_m = distance_m(points["lon"].to_numpy(), points["lat"].to_numpy(), lon, lat)
    assert missed_m[::5].max() < 1e-6
    assert missed_m.mean() < 3

    main(["recover", track, "--out", str(tmp_path / "full.gpx")])
    written = worldtrace.read_gpx(tmp_path / "full.gpx")
    for name in ("lon", "lat", "time", "ele"):
        assert written[name].to_pylist() == points[name].to_pylist()


def test_recover_leaves_long_gaps_open_and_journeys_apart(tmp_path, capsysbinary):
    paused = [9, 9.001, 0, 9.002], [50, 50, 0, 50], [0, 4, 5, 40_000]
    at_the_same_time = [-70, -70.001], [-30, -30], [1, 3]
    main(["recover", write_gpx(tmp_path / "track.gpx", paused, at_the_same_time)])
    points, note = printed(capsysbinary)
    assert points["seconds"].to_pylist() == [0, 1, 2, 3, 4, 40_000, 0, 1, 2]
    assert points["track"].to_pylist() == [0] * 6 + [1] * 3
    assert "over --max-gap: 1" in note
    assert "no usable position or time: 1" in note


def test_predict_continues_at_the_tracks_own_interval(tmp_path, drives, model, capsysbinary):
    track = [values[:90:3] for values in drives[1]]
    main(["predict", write_gpx(tmp_path / "track.gpx", track), "--points=3"])
    points, _ = printed(capsysbinary)
    assert points["seconds"].to_pylist() == [90, 93, 96]
    expected = model.predict(*track, at=[90, 93, 96])
    np.testing.assert_allclose([points["lon"], points["lat"]], expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("n_fixes", "options", "message"),
    [
        (1, [], "two or more different times"),
        (2, ["--out", "track.gpx"], "the track itself"),
        (2, ["--out", "track.kml"], "must end in"),
        (2, ["--model", "."], "not a checkpoint folder"),
        (2, ["--interval=0.001", "--max-gap=1e6"], "the most is"),
    ],
)
def test_mistakes_get_one_line(tmp_path, monkeypatch, n_fixes, options, message):
    monkeypatch.chdir(tmp_path)
    track = write_gpx(tmp_path / "track.gpx", ([9, 9.1][:n_fixes], [50, 50], [0, 90_000]))
    with pytest.raises(SystemExit, match=message):
        main(["recover", track, *options])
