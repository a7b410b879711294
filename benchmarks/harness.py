"""What the benchmarks share: inputs, timing, peak memory, the R peers and the printed table."""

import os
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import log_normalize, simulated

__all__ = [
    "best_time",
    "cpu_time",
    "has_module",
    "has_r",
    "in_fresh_process",
    "log_normalize",
    "row",
    "run_r",
    "shared",
    "simulated",
]


def shared(path):
    """Return a file under SINCELL_SC_DATA, or None."""
    folder = os.environ.get("SINCELL_SC_DATA")
    return Path(folder) / path if folder and (Path(folder) / path).exists() else None


def best_time(call, repeats=3, budget=10):
    """Return the least wall seconds of up to `repeats` calls; stop early once they have taken `budget` seconds."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def cpu_time(function, *arguments, **options):
    """Return the CPU seconds of one call, over all threads."""
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def in_fresh_process(function, *arguments):
    """Return the result of a module-level function, and the peak resident GB of the new process that ran it."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result = function(*arguments)
    status = Path("/proc/self/status")
    if status.exists():  # on Linux `ru_maxrss` starts from the parent's size
        return result, int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def has_module(name):
    return find_spec(name) is not None


@cache
def has_r(package):
    test = f"quit(status = !nzchar(system.file(package = '{package}')))"
    return bool(shutil.which("Rscript")) and subprocess.run(["Rscript", "-e", test], check=False).returncode == 0


def run_r(script, *arguments, timeout=3600):
    """Run an R script whose last line is its elapsed seconds, and return those."""
    command = ["Rscript", str(script), *map(str, arguments)]
    return float(
        subprocess.run(command, capture_output=True, text=True, check=True, timeout=timeout).stdout.split()[-1]
    )


def row(*cells, header=False):
    """Print one row of a Markdown table; floats get three significant digits."""
    texts = [
        (f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}") if isinstance(cell, float) else str(cell) for cell in cells
    ]
    print("\n" * header + "| " + " | ".join(texts) + " |" + ("\n" + "|---" * len(cells) + "|") * header, flush=True)
