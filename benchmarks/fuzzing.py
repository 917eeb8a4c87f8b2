"""Runs the parsers' fuzz tests on new seeds for a given time, and lists the seeds that fail.

Usage: python -m benchmarks.fuzzing [--minutes 10] [--first SEED] [PARSER ...]
"""

import argparse
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.sources.test_fuzzing import CASES, MAKERS, check

HANG_SECONDS = 20  # of CPU time, for a file of a few hundred bytes


def _hang(*_: object) -> None:
    raise TimeoutError(f"over {HANG_SECONDS} CPU seconds")


def fuzz(parser: str, minutes: float, first: int) -> int:
    seed, read, failed = first, 0, 0
    cpu = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        while time.process_time() < cpu + 60 * minutes:
            signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
            try:
                read += check(Path(folder), parser, seed)
            except Exception as error:
                failed += 1
                print(f"{parser}, seed {seed}: {error!r:.200}", flush=True)
            seed += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    cpu = time.process_time() - cpu
    print(
        f"{parser}: {seed - first:,} files in {cpu:.0f} CPU s, {read:,} read, {failed} failed",
        flush=True,
    )
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=", ".join(MAKERS))
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time, for each parser")
    parser.add_argument("--first", type=int, default=CASES)
    given = parser.parse_args()
    signal.signal(signal.SIGPROF, _hang)
    sys.exit(bool(sum(fuzz(each, given.minutes, given.first) for each in given.parsers or MAKERS)))


if __name__ == "__main__":
    main()
