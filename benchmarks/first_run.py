"""The demo's first run, which compiles, against its second; and the kernels that take longest to compile.

python benchmarks/first_run.py
"""

import os
import resource
import subprocess
import sys
import time
from collections import Counter
from tempfile import TemporaryDirectory

from harness import in_fresh_process, row
from numba.core import event


class CompileTimes(event.Listener):
    """The CPU seconds of each kernel that Python calls, with those of the kernels that it calls."""

    def __init__(self):
        self.seconds = Counter()
        self.starts = []

    def on_start(self, _):
        self.starts.append(time.thread_time())

    def on_end(self, compiled):
        start = self.starts.pop()
        if not self.starts:
            function = compiled.data["dispatcher"].py_func
            self.seconds[f"{function.__module__}.{function.__name__}"] += time.thread_time() - start


def compile_every_tool():
    from every_tool import with_every_result

    times = CompileTimes()
    with event.install_listener("numba:compile", times):
        with_every_result()
    return times.seconds


def demo_seconds():
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "sincell_sc", "demo"], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    with TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        first, second = demo_seconds(), demo_seconds()
    row("Demo, CPU seconds", "First run", "Second run", "Ratio", header=True)
    row("`sincell-sc demo`", first, second, first / second)

    with TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        seconds, _ = in_fresh_process(compile_every_tool)
    row("Compiling", "CPU seconds", header=True)
    row("All tools", seconds.total())
    for name, own in seconds.most_common(10):
        row(f"`{name}`", own)


if __name__ == "__main__":
    main()
