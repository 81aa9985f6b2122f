import shutil

import numpy as np
import pytest

from worldtrace import RoadNetwork
from worldtrace.cli import main
from worldtrace.jobs.roads import import_roads
from worldtrace.pipelines.matching.lake_matcher import LakeMatcher
from worldtrace.pipelines.roads import steps
from worldtrace.pipelines.roads.identity import describe
from worldtrace.pipelines.simulation.drives import Simulator
from worldtrace.pipelines.simulation.town import write_osm, write_town
from worldtrace.schemas.errors import UserError
from worldtrace.schemas.roads import WAYS_VIEW_SQL, MatchSettings


def street(path, way_id, lon=10.0, **tags):
    path.parent.mkdir(exist_ok=True)
    nodes = {2 * way_id: (lon + 0.01, 50.01), 2 * way_id + 1: (lon + 0.02, 50.01)}
    write_osm(path, nodes, [(way_id, list(nodes), {"highway": "residential", **tags})])
    return path


def test_editions_replace_each_other_and_namesakes_do_not(spark, lake, read_table, tmp_path, capsys):
    def way_ids():
        return sorted(way for ways in read_table(lake, "roads")["way_id"].to_pylist() for way in ways)

    old = street(tmp_path / "a" / "land-240101.osm.pbf", 1)
    namesake = street(tmp_path / "b" / "land-240101.osm.pbf", 2, lon=10.05, name="Mill Lane", maxspeed="20 mph")
    (namesake.parent / "next.osm.pbf.partial").write_text("still downloading")
    main(["roads", str(old), str(namesake.parent), "--lake", lake.url])
    assert "2 imported" in capsys.readouterr().out
    assert way_ids() == [1, 2]

    before = lake.snapshot("roads")
    copy = shutil.copy(old, tmp_path / "copy.osm.pbf")
    assert import_roads(spark, lake, [old, copy]).counts["extracts_unchanged"] == 1
    assert lake.snapshot("roads") == before

    new = street(tmp_path / "c" / "land-latest.osm.gz", 3)
    assert import_roads(spark, lake, [new]).counts["extracts_replaced"] == 1
    assert way_ids() == [2, 3]

    before = lake.snapshot("roads")
    import_roads(spark, lake, [old, new])
    assert lake.snapshot("roads") == before

    spark.read.parquet(*map(lake.file_url, before.files)).createOrReplaceTempView("roads")
    way = spark.sql(WAYS_VIEW_SQL).where("way_id = 2").collect()[0]
    spark.catalog.dropTempView("roads")
    assert (way.road_class, way.name, way.speed_limit_kmh) == ("residential", "Mill Lane", 32)


def test_a_file_spread_over_tasks_gives_the_rows_and_matches_of_one_process(spark, lake, read_table, tmp_path):
    write_town(path := tmp_path / "town.osm.pbf", blocks=56)
    file = describe(str(path))
    assert len(steps.split(file, 4096)) >= 3
    import_roads(spark, lake, [path], part_bytes=4096)
    expected = [row.to_pylist()[0] for row in steps.rows_of_file(file)]
    assert len(expected) > 1
    assert sorted(read_table(lake, "roads").to_pylist(), key=lambda row: row["tile"]) == expected

    drive = Simulator.from_osm(path).drive(1)
    from_lake = LakeMatcher(lake, lake.snapshot("roads"), MatchSettings()).match_seconds(
        drive.lon, drive.lat, drive.seconds
    )
    np.testing.assert_array_equal(
        from_lake.lon, RoadNetwork.from_osm(path).match(drive.lon, drive.lat, drive.seconds).lon
    )


def test_a_file_that_fails_on_an_executor_gives_one_line_and_publishes_nothing(spark, lake, tmp_path):
    broken = tmp_path / "broken.osm"
    broken.write_text('<osm version="0.6"><node id="1" lat="5')
    with pytest.raises(UserError, match=r"broken\.osm is not readable as OpenStreetMap XML"):
        import_roads(spark, lake, [street(tmp_path / "good.osm", 1), broken])
    assert not lake.snapshot("roads").files
