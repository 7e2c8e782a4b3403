"""Starts jobs on the simulated device, each test in a folder of its own."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["BUILD"])
CUGUARD = str(BUILD / "cuguard")
RUN = [CUGUARD, "run", "--"]
PRELOADED = {"LD_PRELOAD": str(BUILD / "libcuguard.so")}
UNGUARDED = {"CUGUARD_RESERVE": "0", "CUGUARD_RESCUE": "off"}
RANKS = 3


class Launching:
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.dumps = self.folder / "cuguard-dumps"

    def start(self, command, variables=None, output=subprocess.PIPE):
        env = os.environ | {
            "LD_LIBRARY_PATH": str(BUILD / "sim"),
            "PYTHONPATH": str(HERE.parent / "sim/python"),
            "SIM_DEVICES": str(RANKS),
            "SIM_NCCL_DIR": tempfile.mkdtemp(dir=self.folder),
            **(variables or {}),
        }
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def launch(self, command, variables=None):
        process = self.start(command, variables)
        output = process.communicate(timeout=300)[0]
        return process.returncode, output

    def report(self):
        return json.loads(subprocess.check_output([CUGUARD, "report", "--json", self.dumps]))

    def report_text(self):
        return subprocess.check_output([CUGUARD, "report", self.dumps], text=True)
