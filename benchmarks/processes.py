"""A program's time and peak memory, on Linux or macOS."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Measured:
    seconds: float
    processor_seconds: float
    gigabytes: float
    output: str

    def cells(self):
        return f"{self.seconds:.1f}", f"{self.processor_seconds:.1f}", f"{self.gigabytes:.2f}"


def script(*arguments):
    return [sys.executable, *map(str, arguments)]


def command(line):
    return script("-m", "acclimate", *line.split())


def measured(arguments, folder=None):
    """A child's peak is never below its parent's at the time, so the caller must stay small."""
    start = time.perf_counter()
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed:\n{output}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9, output)
