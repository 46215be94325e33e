"""Runs in turns with the candidate and with its baseline."""

import json
import os
import time
import timeit
from pathlib import Path

import saxpy

x = [0.1 * n + 0.1 for n in range(20_000)]
seconds = min(timeit.repeat(lambda: saxpy.saxpy(0.3, x, x), timer=time.process_time, number=2, repeat=5)) / 2
Path(os.environ["CIGEN_BENCH_OUTPUT"]).write_text(json.dumps({"metrics": [{"name": "one call", "value": seconds}]}))
