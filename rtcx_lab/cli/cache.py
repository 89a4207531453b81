"""`rtcx-lab cache`: shows or clears the default cache."""

from __future__ import annotations

from argparse import ArgumentParser

from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.views import cache_report


def run(parser: ArgumentParser, words: list[str]) -> int:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument("--all", action="store_true", help="list every entry, not only the latest")
    parser.epilog = "RTCX_CACHE_DIR names another folder than the user's own."
    arguments, cache = parser.parse_args(words), default_cache()
    if arguments.action == "clear":
        print(cache_report.clear_and_report(cache))
    else:
        print(cache_report.contents(cache, every=arguments.all))
    return 0
