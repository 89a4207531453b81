"""`rtcx-lab doctor`."""

from __future__ import annotations

import argparse

HELP = "check the driver, the GPU, the compiler, the linker and the headers"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    from rtcx_lab.cli.checkup import examine

    findings = examine()
    for finding in findings:
        print(finding)
    return int(any(finding.state == "problem" for finding in findings))
