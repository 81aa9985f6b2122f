"""Puts the report together as one HTML page that loads nothing."""

from importlib.resources import files

import numpy as np
from jinja2 import Environment, StrictUndefined

from worldtrace.pipelines.lake import Lake
from worldtrace.pipelines.report import figures
from worldtrace.pipelines.report.samples import around_place
from worldtrace.pipelines.report.survey import Survey, survey
from worldtrace.pipelines.roads.lake_tiles import LakeTiles
from worldtrace.pipelines.sharing.trimming import TRIM_M
from worldtrace.schemas.reasons import Reason

_N_MATCHES = 3


def report_html(lake: Lake) -> str:
    found = survey(lake)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["count"] = "{:,}".format
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    return template.render(
        found=found,
        summary=_summary(found),
        funnel=_funnel(found),
        trim_m=int(TRIM_M),
        pictures=_pictures(lake, found) if found.totals["trajectories"] else None,
    )


def _summary(found: Survey) -> list[tuple[str, str, str]]:
    """Table 1 of the UniTraj paper: each statistic, here and there."""
    totals = found.totals
    n = max(totals["trajectories"], 1)
    return [
        ("Trajectories", f"{totals['trajectories']:,}", "2.45 million"),
        ("Raw points", f"{totals['fixes']:,}", "8.8 billion"),
        ("Countries", f"{len(found.countries)}", "70"),
        ("Sampling interval", "1 s", "1 s"),
        ("Time span", " to ".join(f"{time:%m/%Y}" for time in found.period) or "no dates", "08/2021 to 12/2023"),
        ("Mean duration", f"{(totals['n_points'] - totals['trajectories']) / n / 60:.1f} min", "6 min"),
        ("Mean distance", f"{totals['length_m'] / n / 1000:.2f} km", "5.73 km"),
        ("Mean speed", f"{totals['mean_speed_mps'] / n * 3.6:.1f} km/h", "48.0 km/h"),
    ]


def _funnel(found: Survey) -> list[tuple[str, str, int]]:
    """Name, meaning and number of fixes, adding up to those read."""
    rows = [("kept", "In a trajectory.", found.totals["n_observed"])]
    for code, n_fixes in found.fixes_dropped.most_common():
        reason = Reason[code.upper()]
        refused = f" ({found.rejections[code]:,} files)" if reason.stage == "ingest" else ""
        rows.append((code, reason.meaning + refused, n_fixes))
    if n_waiting := found.totals["fixes"] - sum(row[2] for row in rows):
        rows.append(("waiting", "Ingested, and not processed yet.", n_waiting))
    return rows


def _pictures(lake: Lake, found: Survey) -> dict[str, object]:
    place, country = found.places.most_common(1)[0][0]
    samples = around_place(lake, found.trajectories, place, country)
    matched = [sample for sample in samples if len(sample.matched_lon) and not np.isnan(sample.matched_lon).all()]
    roads = LakeTiles(lake, lake.snapshot("roads"))
    spread = matched[:: max(1, len(matched) // _N_MATCHES)][:_N_MATCHES]
    return {
        "world": figures.world(found),
        "city": samples and figures.city(samples),
        "city_name": f"{place}, {country}",
        "distributions": figures.distributions(found),
        "matches": [(sample.label, figures.match(sample, roads)) for sample in spread],
    }
