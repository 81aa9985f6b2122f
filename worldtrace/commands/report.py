"""`worldtrace report`."""

import argparse

from worldtrace.commands import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_lake(parser)
    parser.add_argument(
        "--out", default="report.html", metavar="FILE", help="a file or a folder (default: report.html)"
    )


def run(args: argparse.Namespace) -> None:
    from worldtrace.pipelines import storage
    from worldtrace.pipelines.report.page import report_html

    lake, out = options.existing_lake(args), storage.normalize(args.out)
    if not out.lower().endswith((".html", ".htm")):
        out += "/report.html"
    storage.write_bytes(out, report_html(lake).encode())
    print(f"report        {out}")
