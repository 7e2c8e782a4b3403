"""report.py BUILD [RANKS...]: the time and memory of `cuguard report` on two cores, by ranks."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DUMP_BYTES = 4 << 20
REPEATS = 3


def forget_pages(folder):
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def report(build, folder):
    """Returns the seconds, the peak MiB, the text and the seconds of CPU time."""
    start = time.monotonic()
    with subprocess.Popen([build / "cuguard", "report", folder], stdout=subprocess.PIPE) as child:
        text = child.stdout.read().decode()
        usage = os.wait4(child.pid, 0)[2]
    return time.monotonic() - start, usage.ru_maxrss / 1024, text, usage.ru_utime + usage.ru_stime


def measure(build, ranks):
    if shutil.disk_usage(build).free < 1.2 * ranks * DUMP_BYTES:
        sys.exit(f"{ranks} dumps need {ranks * DUMP_BYTES >> 30} GiB free in {build}")
    with tempfile.TemporaryDirectory(dir=build) as name:
        folder = Path(name)
        subprocess.run([build / "report-dumps", folder, str(ranks)], check=True)
        forget_pages(folder)
        cold = report(build, folder)
        warm = [report(build, folder) for _ in range(REPEATS)]
    text = cold[2]
    if not text.startswith(f"rank {ranks - 1} ") or "[rank-absent]" not in text:
        sys.exit(f"the verdict is wrong:\n{text}")
    screen = text[: text.index("\n\n", text.index("Remedy:"))].splitlines()
    seconds = statistics.median(each[0] for each in warm)
    cpu = statistics.median(each[3] for each in warm)
    peak = max(each[1] for each in [cold, *warm])
    print(
        f"{ranks:6} {cold[0]:8.2f} {seconds:10.2f} {cpu:7.2f} {peak:9.0f} {len(screen):6}",
        flush=True,
    )
    return screen


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(" ranks  cold, s  cached, s  CPU, s  peak MiB  lines")
    screens = [measure(Path(sys.argv[1]), int(each)) for each in sys.argv[2:] or (256, 1024, 4096)]
    print("", *screens[-1], sep="\n")


if __name__ == "__main__":
    main()
