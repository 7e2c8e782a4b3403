"""Prometheus's own promtool takes the metrics of simulated jobs, and the documented alerts fire."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build"))
TRAINS = """
world = gpu.Communicator("world")
for _ in range(20):
    gpu.matmul(); world.all_reduce(); world.wait()
"""


class Metrics(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, source, **variables):
        environment = {
            "LD_PRELOAD": BUILD / "libcuguard.so",
            "LD_LIBRARY_PATH": BUILD / "sim",
            "PYTHONPATH": ROOT / "tests/sim/python",
            "PYTHONDONTWRITEBYTECODE": "1",
            "SIM_NCCL_DIR": self.folder,
            "CUGUARD_LOG": "off",
        } | variables
        command = [sys.executable, "-c", "import time, stand_in as gpu\n" + source]
        job = subprocess.Popen(command, cwd=self.folder, env=environment, stderr=subprocess.DEVNULL)
        self.addCleanup(job.wait)
        self.addCleanup(job.kill)
        return job

    def promtool(self, *arguments, text=""):
        done = subprocess.run(
            ["promtool", *arguments], input=text, cwd=self.folder, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def metrics(self, once=""):
        """The checked output, as soon as it matches a pattern."""
        deadline = time.monotonic() + 30
        while True:
            command = [BUILD / "cuguard", "metrics", self.folder]
            text = subprocess.run(command, capture_output=True, text=True).stdout
            if text and re.search(once, text):
                self.promtool("check", "metrics", text=text)
                return text
            self.assertLess(time.monotonic(), deadline, text)
            time.sleep(0.1)

    def assert_alerts(self, text, expected):
        """Plays the samples for 20 minutes, in which the time since progress grows."""
        page = (ROOT / "docs/metrics.md").read_text()
        rules = re.search(r"```yaml\n(.*?)```", page, re.S)[1]
        (self.folder / "rules.yml").write_text(rules)
        self.promtool("check", "rules", "rules.yml")
        series = []
        for name, value in re.findall(r"^(cuguard_.*) (\S+)$", text, re.M):
            grows = "since_progress" in name or "updated_timestamp" in name
            series.append({"series": name, "values": "0+60x20" if grows else f"{value}+0x20"})
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in expected]
        question = {"expr": "count by (alertname) (ALERTS)", "eval_time": "20m"}
        case = {"input_series": series, "promql_expr_test": [question | {"exp_samples": samples}]}
        plan = {"rule_files": ["rules.yml"], "tests": [case | {"interval": "1m"}]}
        (self.folder / "plan.yml").write_text(json.dumps(plan))
        self.promtool("test", "rules", "plan.yml")

    def test_a_job_that_hangs(self):
        rest = "if world.rank == 0: world.all_reduce()\ntime.sleep(60)"
        for rank in "01":
            ranks = {"RANK": rank, "WORLD_SIZE": "2", "NCCL_HOSTID": rank}
            self.start(TRAINS + rest, CUGUARD_HANG_AFTER="1s", **ranks)
        text = self.metrics(once=r'since_progress_seconds\{rank="1",host=".*"\} [2-9]')
        self.assertRegex(text, 'cause="rank-absent".*rank="1"')
        self.assertRegex(text, r'cuguard_last_collective\{rank="0",host=".*"\} 21\n')
        self.assertRegex(text, r'cuguard_last_collective\{rank="1",host=".*"\} 20\n')
        self.assert_alerts(text, ["JobStandsStill"])

    def test_a_job_that_has_failed_and_has_odd_text_in_a_label(self):
        self.start("gpu.Tensor(20 << 30)", SLURM_JOB_ID=b'a"} 1\nb\\\xff' + b"x" * 999).wait()
        self.assert_alerts(self.metrics(), ["JobNeedsAttention"])

    def test_a_job_that_has_finished(self):
        self.start("gpu.matmul()").wait()
        self.assert_alerts(self.metrics(), [])

    def test_the_page_names_every_metric(self):
        self.start("gpu.matmul()").wait()
        page = (ROOT / "docs/metrics.md").read_text()
        for name in re.findall(r"^# TYPE cuguard_(\w+)", self.metrics(), re.M):
            self.assertIn(f"`{name}`", page)


if __name__ == "__main__":
    unittest.main()
