"""The data set card of an export, from which Hugging Face `datasets` also learns its splits."""

import json
from typing import Any

from worldtrace.pipelines.sharing.layouts import LAYOUTS
from worldtrace.schemas.shards import MANIFEST_NAME
from worldtrace.schemas.trajectories import SPLITS


def card(manifest: dict[str, Any]) -> str:
    files, table = manifest["files"], LAYOUTS[manifest["layout"]].table
    countries = sorted({file["country"] for file in files})
    configs = [_config("default", "*", files)]
    configs += [_config(code, code, [file for file in files if file["country"] == code]) for code in countries]
    counts = "\n".join(
        f"| {split} | {sum(f['n_trajectories'] for f in own):,} | {sum(f['n_points'] for f in own):,} |"
        for split in SPLITS
        if (own := [file for file in files if file["split"] == split])
    )
    ends = f"Each recording is cut back to {manifest['trim_m']:g} m from its two ends."
    return f"""---
license: odbl
pretty_name: WorldTrace trajectories
tags: [geospatial, gps, trajectories]
configs:
{chr(10).join(f"- {json.dumps(config)}" for config in configs)}
---

# WorldTrace trajectories

Cleaned GPS trajectories at 1 Hz, from version {manifest["table_version"]} of a WorldTrace lake's `trajectories` table.
Countries: {", ".join(countries)}. `{MANIFEST_NAME}` lists each file with its SHA-256, and the selection.

| Split | Trajectories | Points |
|---|--:|--:|
{counts}

A recording, or a known person, is in one split only.

## Columns

{table.doc}

{table.markdown()}

## Privacy

There are no owners, person ids, file names, descriptions or source ids here.
{ends if manifest["trim_m"] else "Recordings are NOT trimmed: their ends may show homes and workplaces."}

## Licence

Roads and OpenStreetMap traces are © OpenStreetMap contributors, under the Open Database License (ODbL) 1.0:
https://www.openstreetmap.org/copyright. Data derived from them is shared under the same licence.
Countries and time zones come from GeoNames (CC BY 4.0). Recordings from other sources keep their own terms.
"""


def _config(name: str, country: str, files: list[dict[str, Any]]) -> dict[str, Any]:
    splits = [split for split in SPLITS if any(file["split"] == split for file in files)]
    paths = [{"split": split, "path": f"data/split={split}/country={country}/*.parquet"} for split in splits]
    return {"config_name": name, "data_files": paths}
