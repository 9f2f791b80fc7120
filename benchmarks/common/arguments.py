"""The argument parser of the benchmark scripts."""

import argparse
from collections.abc import Collection


def create_parser(description: str) -> argparse.ArgumentParser:
    """`description` is a script's docstring, whose line breaks `--help` preserves."""
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def add_process_count(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--processes", type=int, default=2, help="worker processes (default: 2)")


def parse_suite_arguments(
    description: str, suites: Collection[str], seed_count: int | None
) -> argparse.Namespace:
    """The arguments of a script that scores some of `suites`, or by default all of them."""
    parser = create_parser(description)
    parser.add_argument("suites", nargs="*", default=list(suites), help="default: %(default)s")
    parser.add_argument("--seeds", type=int, default=seed_count, help="runs per problem")
    parser.add_argument("--instance", type=int, default=1)
    parser.add_argument("--each", action="store_true", help="print a row for every problem")
    add_process_count(parser)
    args = parser.parse_args()
    if unknown := set(args.suites) - set(suites):
        parser.error(f"suites must be among {list(suites)}, got {sorted(unknown)}")
    return args
