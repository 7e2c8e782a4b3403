"""A test case with a folder in which commands run with and without the shim."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = Path(os.environ["BUILD"])
SHIM = str(BUILD / "libcuguard.so")
SIMULATED = {"LD_LIBRARY_PATH": str(BUILD / "sim"), "PYTHONPATH": str(ROOT / "tests/sim/python")}


class PreloadedCase(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.dumps = self.folder / "cuguard-dumps"

    def execute(self, *command, preload="", timeout=120, **variables):
        env = os.environ | {"CUGUARD_DIR": str(self.dumps), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=env | {"LD_PRELOAD": preload} | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
        return done.returncode, done.stdout, done.stderr

    def output(self, *command, **options):
        status, output, errors = self.execute(*command, **options)
        self.assertEqual(status, 0, output[-4000:] + errors[-4000:])
        return output

    def assert_unchanged(self, *command, shows, **variables):
        plain = self.execute(*command, **variables)
        self.assertIn(shows, plain[1], plain[2])
        self.assertEqual(self.execute(*command, preload=SHIM, **variables), plain)

    def verdict(self):
        report = self.output(BUILD / "cuguard", "report", "--json", self.dumps)
        return json.loads(report)["verdict"]["cause"]
