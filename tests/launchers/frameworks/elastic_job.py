"""A rank under an elastic agent. Only its first attempt has the fault."""

import os
from pathlib import Path

from training import train

rank = int(os.environ["RANK"])
attempts = Path(f"attempts-{rank}")
if attempts.exists():
    del os.environ["FAULT"]
with attempts.open("a") as marks:
    marks.write("x")
train(rank, int(os.environ["WORLD_SIZE"]), name=attempts.read_text())
