from io import BytesIO

from worldtrace.pipelines import storage
from worldtrace.pipelines.crawl.packs import is_pack, read_pack


def landed(landing):
    """Every trace in the packs, by id, repeats included."""
    names = [file.base_name for file in storage.list_files(f"{landing}/packs") if is_pack(file.base_name)]
    traces = [trace for name in names for trace in read_pack(BytesIO(storage.read_bytes(f"{landing}/packs/{name}")))]
    return sorted(traces, key=lambda trace: trace[0].osm_id)


def landed_ids(landing):
    return [info.osm_id for info, _ in landed(landing)]
