"""`rtcx-lab inspect`."""

from __future__ import annotations

import argparse
import json
import sys

from rtcx_lab.errors import LinkError

HELP = "print the resources, PTX or SASS of a bundle, a .cu file or compiled code"
OWN_OPTIONS = ("--ptx", "--sass", "--json", "--arch", "-arch", "--link")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a bundle, BUNDLE.rtcx:NAME, a .cu file, or any file that can be linked")
    add("--ptx", action="store_true", help="print PTX")
    add("--sass", action="store_true", help="print SASS")
    add("--json", action="store_true", help="print JSON, with the PTX and SASS if they are asked for")
    add("--arch", "-arch", metavar="sm_90", help="for this target; by default a bundle shows all its own")
    add("--link", action="append", default=[], metavar="FILE", help="link it with this, which defines what it needs")
    parser.epilog = "Other options are the compiler's, for .cu files."


def run(arguments: argparse.Namespace) -> int:
    from rtcx_lab.cli import file_report

    listings = [kind for kind in ("ptx", "sass") if getattr(arguments, kind)]
    report = file_report.describe(arguments.file, arguments.arch, arguments.link, arguments.compiler_options, listings)
    if arguments.json:
        print(json.dumps(report, indent=2))
    elif not listings:
        print(file_report.as_text(report))
    else:
        missing = [item for item in report["fragments"] if any(item[kind] is None for kind in listings)]
        for item in report["fragments"]:
            for kind in filter(item.get, listings):
                print(f"// {item['name']}, {item['target']}\n{item[kind]}")
        for item in missing:
            print(f"{item['name']}, {item['target']}: {item['unlinked']}", file=sys.stderr)
        if len(missing) == len(report["fragments"]):
            raise LinkError(f"{arguments.file} has no {' and '.join(listings).upper()} to show.")
    return 0
