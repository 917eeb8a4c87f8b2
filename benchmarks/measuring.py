"""Times a whole command, and watches the memory of every process that it starts."""

import contextlib
import datetime as dt
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

HEADRACE = (sys.executable, "-P", "-m", "pipeline_runtime.cli")


@dataclass(frozen=True)
class Measure:
    seconds: float
    cpu: float
    peak_gb: float  # resident memory, summed over the processes
    largest_gb: float  # of any one process
    processes: int
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.cpu:7.1f} CPU s {self.peak_gb:5.2f} GB"


def measure(*command: object) -> Measure:
    cpu: dict[int, float] = {}
    peak, over = [0, 0], threading.Event()

    def watch(root: psutil.Process) -> None:
        family = [root]
        for tick in itertools.count():
            if over.wait(0.1):
                return
            if tick % 5 == 0:  # this reads all of /proc, at the cost of the command that is timed
                with contextlib.suppress(psutil.Error):
                    family = [root, *root.children(recursive=True)]
            resident = 0
            for each in family:
                with contextlib.suppress(psutil.Error):
                    resident += (own := each.memory_info().rss)
                    peak[1] = max(peak[1], own)
                    cpu[each.pid] = sum(each.cpu_times()[:2])
            peak[0] = max(peak[0], resident)

    os.sync()  # so that no command pays for writing out another's files
    with tempfile.TemporaryFile("w+") as errors:
        began = time.monotonic()
        words = [str(word) for word in command]
        process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, text=True)
        threading.Thread(target=watch, args=(psutil.Process(process.pid),), daemon=True).start()
        output = process.communicate()[0]
        seconds = time.monotonic() - began
        over.set()
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{errors.read()[-3000:]}")
    return Measure(seconds, sum(cpu.values()), peak[0] / 1e9, peak[1] / 1e9, len(cpu), output)


def materialize(spec: Path, date: dt.date, store: Path) -> Measure:
    flags = ("--date", date, "--store", store, "--until", "materialize", "--json")
    return measure(*HEADRACE, "run", spec, *flags)
