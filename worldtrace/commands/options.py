"""Options that several commands share."""

import argparse


def add_lake(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--lake", required=True, help="the lake's folder or s3a:// URL")


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--settings", metavar="FILE", help="a TOML file that changes the default settings")
