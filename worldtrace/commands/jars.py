"""`worldtrace jars`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--s3", action="store_true", help="also those for s3a:// lakes (650 MB)")


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs import jars

    jars.java_home()
    print(*jars.fetch(jars.CORE_JARS + (jars.S3_JARS if args.s3 else ())), sep="\n")
