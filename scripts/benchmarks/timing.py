"""Times new processes, and prints the table."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass

from brainbleed import bundle_root

REPEATS = 3
SCRATCH = "{scratch}"  # As an argument, it stands for a folder that is new in each run.


@dataclass
class Timing:
    """``line_times`` are the seconds from the start at which each of ``lines`` was printed."""

    seconds: float
    gigabytes: float
    lines: list[str]
    line_times: list[float]

    def seconds_between(self, text: str) -> float:
        """The mean time from one line with ``text`` to the next. It leaves out the start and the first of them."""
        times = [at for line, at in zip(self.lines, self.line_times, strict=True) if text in line]
        return (times[-1] - times[0]) / (len(times) - 1)


def measure(
    *arguments: object,
    repeats: int = 1,
    python: object = sys.executable,
    environment: Mapping[str, str] | None = None,
    status: int = 0,
) -> Timing:
    """The median of some runs of Python with these arguments."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as scratch:
            command = [str(python), "-u", *(str(argument).replace(SCRATCH, scratch) for argument in arguments)]
            runs.append(_run(command, os.environ | dict(environment or {}), status))
    median = statistics.median_low(run.seconds for run in runs)
    return next(run for run in runs if run.seconds == median)


def _run(command: list[str], environment: Mapping[str, str], expected_status: int) -> Timing:
    start, lines, times = time.perf_counter(), [], []
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    for line in process.stdout or ():
        lines.append(line)
        times.append(time.perf_counter() - start)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != expected_status:
        sys.exit(f"{''.join(lines[-20:])}This failed: {' '.join(command)}")
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Timing(time.perf_counter() - start, gigabytes, lines, times)


def report(name: str, seconds: float, gigabytes: float | None = None, comparison: str = "") -> None:
    print(f"| {name} | {seconds:.2f} | {f'{gigabytes:.2f}' if gigabytes else ''} | {comparison} |", flush=True)


def bundle_arguments(configs: list[str], **overrides: object) -> list[str]:
    """Python's arguments to run some of the bundle's configs, merged."""
    files = [str(bundle_root() / "configs" / name) for name in configs]
    named = [text for name, value in overrides.items() for text in (f"--{name}", value)]
    return ["-m", "monai.bundle", "run", "--config_file", *map(str, [files, *named])]
