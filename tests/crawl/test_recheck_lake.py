from tests.crawl.landed import landed_ids
from tests.crawl.osm_server import Trace
from worldtrace.cli import main


def drive(osm_id):
    point = f'<trkpt lat="48.{osm_id}" lon="11"><time>2023-06-01T00:00:00Z</time></trkpt>'
    return Trace(osm_id, body=f"<gpx><trk><trkseg>{point}</trkseg></trk></gpx>".encode())


def test_deleted_traces_leave_the_lake_and_the_landing_area(spark, lake, read_table, osm, crawl, landing):
    osm.add(drive(1), drive(2))
    crawl()
    main(["ingest", str(landing), "--lake", lake.url])
    osm.add(drive(3))
    crawl()
    del osm.traces[2], osm.traces[3]
    assert "Forgot 1 traces and 2 originals" in crawl("--recheck", "--lake", lake.url)
    assert read_table(lake, "traces")["source_id"].to_pylist() == ["osm:1"]
    assert landed_ids(landing) == [1]
