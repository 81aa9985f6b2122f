"""The steps of an import that is spread over many tasks. Only the nodes of roads pass between them.

A part with ways asks the parts whose id ranges fit for its nodes, and cuts its ways into tiles with their answers.
"""

import pickle
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from worldtrace.pipelines.roads.extract import Located, Part, merge_tiles, read_tiles
from worldtrace.pipelines.roads.identity import RoadFile
from worldtrace.pipelines.roads.road_set import RoadSet

PART_BYTES = 32 << 20
_GROUP_BITS = 6  # 8 by 8 tiles are written together

Piece = tuple[int, int, bytes]  # the file's number, a group of tiles, and roads in them


def split(file: RoadFile, part_bytes: int) -> list[Part]:
    numbers = np.array([block.offset for block in file.blocks], np.int64) // part_bytes
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    return [Part(file.url, file.blocks[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=False)]


def ask(part: Part, asker: int, id_ranges: dict[int, tuple[int, int]]) -> Iterator[tuple[int, tuple[int, np.ndarray]]]:
    ids = part.roads().wanted_ids()
    for holder, (low, high) in id_ranges.items():
        if len(wanted := ids[np.searchsorted(ids, low) : np.searchsorted(ids, high, "right")]):
            yield holder, (asker, wanted)


def answer(part: Part, questions: Iterable[tuple[int, np.ndarray]]) -> Iterator[tuple[int, Located]]:
    questions = list(questions)
    found = part.locate(np.sort(np.concatenate([ids for _, ids in questions])))
    order = np.argsort(found.node_id, kind="stable")
    sorted_ids = found.node_id[order]
    for asker, ids in questions if len(order) else ():
        at = order[np.searchsorted(sorted_ids, ids).clip(max=len(order) - 1)]
        at = at[found.node_id[at] == ids]
        yield asker, Located(*(values[at] for values in found))


def cut(file_number: int, part: Part, part_number: int, answers: Iterable[Located]) -> Iterator[Piece]:
    for tile, roads in part.roads().tiles(answers):
        yield file_number, tile >> _GROUP_BITS, pickle.dumps((tile, part_number, _compact(roads)))


def _compact(roads: RoadSet) -> RoadSet:
    """A slice would be pickled with the whole of its parent."""
    return RoadSet(*(table.take(np.arange(len(table))) for table in roads))


def rows_of_group(file: RoadFile, pieces: Iterable[bytes]) -> Iterator[pa.Table]:
    ordered = sorted(map(pickle.loads, pieces), key=lambda piece: piece[:2])
    for tile, roads in merge_tiles((tile, roads) for tile, _, roads in ordered).items():
        yield roads.to_row(tile, file.extract, file.url)


def rows_of_file(file: RoadFile) -> Iterator[pa.Table]:
    for tile, roads in read_tiles(file.url).items():
        yield roads.to_row(tile, file.extract, file.url)
