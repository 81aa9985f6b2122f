"""`worldtrace export`."""

import argparse
import re

from worldtrace.commands import options
from worldtrace.schemas.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_lake(parser)
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="a new folder or URL, or that of an export to replace")
    add("--format", choices=("shards", "geoparquet", "points"), default="shards", help="points: the official columns")
    add("--version", type=int, help="of the trajectories table (default: the latest)")
    add("--where", metavar="SQL", help="a condition on the columns of trajectories")
    add("--country", type=_countries, action="extend", default=[], metavar="CC[,CC]", help="ISO 3166 codes")
    add("--bbox", type=options.box_edges, metavar="W,S,E,N", help="trajectories with a point in this box, in degrees")
    add("--since", type=options.utc_time, metavar="DATE", help="starting on or after this ISO date or time, UTC")
    add("--until", type=options.end_time, metavar="DATE", help="starting on or before this date, or before this time")
    add("--curated", action="store_true", help="only those with no long stop, loop or sparse stretch")
    add("--sample", type=options.at_least(1), metavar="N", help="this many of those selected, at random")
    add("--seed", type=int, default=0, help="of the sample (default: 0)")
    add("--trim", type=options.at_least(0), metavar="M", help="metres cut from each end of a recording (default: 200)")
    add("--shard-points", type=options.at_least(1), default=4_000_000, metavar="N", help="(default: 4000000)")


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs.export import export
    from worldtrace.jobs.spark import spark_session
    from worldtrace.pipelines import storage
    from worldtrace.pipelines.sharing import folder, trimming
    from worldtrace.pipelines.sharing.request import Box, ExportRequest

    if args.since and args.until and args.since >= args.until:
        raise UserError("--since is after --until")
    lake, out = options.existing_lake(args), storage.normalize(args.out)
    version = lake.delta("trajectories", args.version).version()
    folder.check_replaceable(out)
    request = ExportRequest(
        layout=args.format,
        trim_m=trimming.TRIM_M if args.trim is None else args.trim,
        shard_points=args.shard_points,
        where=args.where,
        countries=tuple(args.country),
        box=args.bbox and Box(*args.bbox),
        since=args.since,
        before=args.until,
        curated=args.curated,
        sample=args.sample,
        seed=args.seed,
    )
    with spark_session("export", lake.url, gated=False) as spark:
        manifest = export(spark, lake, version, out, request)
    files = manifest["files"]
    n_trajectories, n_points = (sum(file[name] for file in files) for name in ("n_trajectories", "n_points"))
    print(f"exported      {n_trajectories:,} trajectories, {n_points:,} points, in {len(files):,} files: {out}")
    if manifest["n_trimmed_away"]:
        print(f"left out      {manifest['n_trimmed_away']:,} that are too short once their ends are cut")


def _countries(text: str) -> list[str]:
    codes = re.split(r"[,;\s]+", text.strip().upper())
    if not all(re.fullmatch("[A-Z]{2}", code) for code in codes):
        raise argparse.ArgumentTypeError(f"give two-letter ISO codes such as DE,FR, not {text!r}")
    return codes
