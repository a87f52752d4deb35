"""The fuzzer: `python -m tests.fuzz --cases 100000`. Every case must run or be refused by a check."""

import argparse
import faulthandler
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.fuzz.cases import try_case

HANG_SECONDS = 60


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed; a case depends on its seed alone")
    parser.add_argument("--cases", type=int, default=1 << 30)
    parser.add_argument("--seconds", type=float, default=float("inf"))
    args = parser.parse_args()
    outcomes, deadline = Counter(), time.monotonic() + args.seconds
    faulthandler.enable()
    with tempfile.TemporaryDirectory(prefix="edgert-fuzz-") as folder:
        print(f"After a crash or a hang, its seed is in {folder}/seed", flush=True)
        for seed in range(args.first, args.first + args.cases):
            if time.monotonic() > deadline:
                break
            Path(folder, "seed").write_text(str(seed))
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            try:
                outcomes[try_case(seed, Path(folder))] += 1
            except Exception:
                outcomes["failed"] += 1
                print(f"seed {seed}: {traceback.format_exc(limit=-3)}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(f"{outcomes.total()} cases: {dict(outcomes)}")
    return 1 if outcomes["failed"] else 0


sys.exit(main())
