"""`rtcx-lab audit`."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict

from rtcx_lab.errors import RtcxError

HELP = "list public symbols that have Thrust or CUB types; exits with 1 on a find, and 2 if a file cannot be read"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a saved fragment, bundle, cubin, object or library")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    from rtcx_lab.cli.symbol_audit import Find, audit

    finds: list[Find] = []
    failures = []
    for file in arguments.files:
        try:
            finds += dict.fromkeys(audit(file))
        except (OSError, ValueError, RtcxError) as error:
            failures.append({"file": file, "error": str(getattr(error, "strerror", None) or error)})
    if arguments.json:
        print(json.dumps({"version": 1, "finds": list(map(asdict, finds)), "errors": failures}, indent=2))
    else:
        for find in finds:
            print(f"{find.file}: {find.symbol}\n  has {find.type}; use {find.suggestion}")
        for failure in failures:
            print(f"{failure['file']}: cannot be audited: {failure['error']}")
        if not finds and not failures:
            print("No public symbol has a Thrust or CUB type.")
    return 2 if failures else int(bool(finds))
