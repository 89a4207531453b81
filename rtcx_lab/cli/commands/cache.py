"""`rtcx-lab cache`."""

from __future__ import annotations

import argparse

HELP = "show the cache, or clear it"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument("--all", action="store_true", help="list every entry, not only the latest")
    parser.epilog = "RTCX_CACHE_DIR names another folder than the user's own."


def run(arguments: argparse.Namespace) -> int:
    from rtcx_lab.engine.cache.cache import default_cache
    from rtcx_lab.views import cache_report

    cache = default_cache()
    if arguments.action == "clear":
        print(cache_report.clear_and_report(cache))
    else:
        print(cache_report.contents(cache, every=arguments.all))
    return 0
