"""`worldtrace jars`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--s3", action="store_true", help="also those for s3a:// lakes (650 MB)")
    parser.add_argument(
        "--install", action="store_true", help="put them among Spark's own, as spark-submit needs on Java 25"
    )


def run(args: argparse.Namespace) -> None:
    from worldtrace.jobs import jars

    jars.java_home()
    print(*(jars.install if args.install else jars.fetch)(jars.needed(args.s3)), sep="\n")
