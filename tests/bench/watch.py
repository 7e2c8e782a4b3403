"""watch.py BUILD [SECONDS]: the processor time that `cuguard run` takes beside 64 living ranks."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANKS = 64
EXPLAINING_SECONDS = 30  # The one report on a hang is no part of watching it.
STARTING_SECONDS = 3  # Nor is the one on a start that outlasts the limit.
RANK_SCRIPT = """
import os, sys, time, stand_in as gpu
world = gpu.Communicator("w"); world.all_reduce(); world.wait()
open("ready-" + os.environ["RANK"], "w").close()
while sys.argv[1] == "working": gpu.matmul(); time.sleep(0.5)
if sys.argv[1] == "hung" and world.rank != 1: world.all_reduce()
time.sleep(3600)
"""


def own_seconds(runs: list[subprocess.Popen], tool: Path) -> float:
    """Of each run, and of its children that are cuguard's, with threads that have ended."""
    total = 0.0
    for run in runs:
        children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        for pid in (run.pid, *map(int, children)):
            if Path(f"/proc/{pid}/exe").resolve() == tool:
                total += time.clock_gettime((~pid << 3) | 2)  # As clock_getcpuclockid makes it.
    return total


def measure(build: Path, seconds: float, state: str, hang_after: str, per_rank: bool) -> float:
    tool = build / "cuguard"
    run = [str(tool), "run", "--log=off", f"--hang-after={hang_after}", "--end-hang-after=1h", "--"]
    rank = [sys.executable, "-SB", "-c", RANK_SCRIPT, state]
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {
            "LD_LIBRARY_PATH": str(build / "sim"),
            "PYTHONPATH": str(Path(__file__).resolve().parents[1] / "sim/python"),
            "SIM_NCCL_DIR": folder,
        }
        as_rank = f'WORLD_SIZE={RANKS} RANK=$r NCCL_HOSTID=$r exec "$@"'
        if per_rank:
            commands = [["sh", "-c", f"r={r}; {as_rank}", "-", *run, *rank] for r in range(RANKS)]
        else:
            loop = f"for r in $(seq 0 {RANKS - 1}); do ({as_rank}) & done; wait"
            commands = [[*run, "sh", "-c", loop, "-", *rank]]
        quiet = subprocess.DEVNULL
        runs = [
            subprocess.Popen(each, cwd=folder, env=env, stderr=quiet, start_new_session=True)
            for each in commands
        ]
        try:
            while len(list(Path(folder).glob("ready-*"))) < RANKS:
                if any(each.poll() is not None for each in runs):
                    sys.exit("a rank failed")
                time.sleep(0.2)
            time.sleep(EXPLAINING_SECONDS if state == "hung" else STARTING_SECONDS)
            before = own_seconds(runs, tool)
            time.sleep(seconds)
            return (own_seconds(runs, tool) - before) / seconds
        finally:
            for each in runs:
                os.killpg(each.pid, 9)
                each.wait()


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    seconds = float(sys.argv[2]) if sys.argv[2:] else 30
    print("ranks     hang-after   one run   one for each rank")
    for state, limit in (("working", "120s"), ("working", "1s"), ("hung", "1s")):
        one, many = (measure(build, seconds, state, limit, each) for each in (False, True))
        print(f"{state:9} {limit:10} {one:9.2%} {many:19.2%}", flush=True)


if __name__ == "__main__":
    main()
