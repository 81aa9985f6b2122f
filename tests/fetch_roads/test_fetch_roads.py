import re

from tests.fetch_roads.drives import CENTRE, town_and_drives
from worldtrace.cli import main


def test_unmapped_traces_get_the_smallest_extract_and_are_then_matched(
    spark, lake, read_table, mirror, tmp_path, capsys
):
    town, drives = town_and_drives(tmp_path, 3)
    drives[0] = re.sub(rb'lat="[^"]+" lon="[^"]+"', b'lat="10" lon="10"', drives[0], count=1)
    (tmp_path / "drives").mkdir()
    for number, drive in enumerate(drives):
        (tmp_path / "drives" / f"{number}.gpx").write_bytes(drive)
    mirror.add("continent", CENTRE, 8, b"large")
    mirror.add("spain/town", CENTRE, 0.03, town)
    mirror.add("next-door", (CENTRE[0] + 0.05, CENTRE[1]), 0.02, b"in the same tile")
    mirror.add("stray-fix", (10, 10), 1, b"far away")

    def run(*arguments):
        main([*arguments, "--lake", lake.url])
        return capsys.readouterr()

    fetch = ("roads", "--fetch", "--extract-index", mirror.index_url)
    run("ingest", str(tmp_path / "drives"))
    run("process")
    assert read_table(lake, "rejections")["reason"].to_pylist().count("no_map") == 3

    assert re.search(
        r"left out by --max-download-gb: .* MB \(spain-town [\d.]+\)", run(*fetch, "--max-download-gb", "0").err
    )
    assert mirror.downloads() == []
    assert run(*fetch).out.startswith("To download: ")
    assert run(*fetch).out.startswith("Nothing to download")
    assert mirror.downloads() == ["spain/town"]
    assert not list(tmp_path.glob("lake/_extracts/*"))

    run("process")
    assert "no_map" not in read_table(lake, "rejections")["reason"].to_pylist()
    assert len(set(read_table(lake, "trajectories")["trace_id"].to_pylist())) == 3
