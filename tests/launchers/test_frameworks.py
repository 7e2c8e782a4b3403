"""cuguard under the frameworks that start ranks themselves, with the real packages."""

import os
import shlex
import tempfile
import unittest
from pathlib import Path

from launching import HERE, PRELOADED, RUN, UNGUARDED, Launching
from slurm_node import wait_until

JOBS = HERE / "frameworks"
TORCH_BIN = Path(os.environ["DEPS"]) / "torch/bin"
PYTHON = [str(TORCH_BIN / "python"), "-B"]
TORCHRUN = [str(TORCH_BIN / "torchrun"), "--master-addr=127.0.0.1"]
CAUSES = {"raise": "application-error", "starve": "library-out-of-memory"}
# Nothing is reported to anyone, and no address but the loopback's is looked for.
OFFLINE = {
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}
# On a busy machine Ray gives up, and its workers, which lower their own priority, starve.
PATIENT = {
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "240",
    "RAY_agent_register_timeout_ms": "240000",
    "RAY_worker_niceness": "0",
    "RAY_worker_register_timeout_seconds": "240",
}


def planted_line(fault):
    lines = (JOBS / "training.py").read_text().splitlines()
    (index,) = (index for index, line in enumerate(lines) if line.endswith(f"# planted: {fault}"))
    return f"training.py:{index + 1} in step"


class Framework(Launching):
    def setUp(self):
        super().setUp()
        # Without this file Ray asks the clouds' metadata services where it runs, statistics or not.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")

    def start(self, command, variables=None, **options):
        own = {
            "HOME": str(self.folder),
            "PATH": f"{TORCH_BIN}:{os.environ['PATH']}",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "PYTHONPATH": f"{HERE.parent}/sim/python:{JOBS}",
            "RAY_TMPDIR": str(self.folder),
        }
        return super().start(
            command, OFFLINE | PATIENT | UNGUARDED | own | (variables or {}), **options
        )

    def launch(self, command, variables=None):
        """Ray's agents can outlive a job, and would keep a pipe open."""
        with tempfile.TemporaryFile("w+") as output:
            status = self.start(command, variables, output=output).wait(timeout=300)
            output.seek(0)
            return status, output.read()

    def causes(self):
        return [run["cause"] for run in self.report()["runs"]]

    def ranks(self):
        ranks = [process["rank"] for process in self.report()["processes"]]
        return sorted(rank for rank in ranks if rank is not None)

    def assert_explained(self, fault, rank):
        verdict = self.report()["verdict"]
        self.assertEqual((verdict["cause"], verdict["rank"]), (CAUSES[fault], rank), verdict)
        self.assertIn(planted_line(fault), self.report_text())


class OneLaunch(Framework):
    """What must hold under every framework."""

    command = ()
    all_ranks = (0, 1)
    failing_rank = 1

    def assert_planted(self, fault, prefix, variables):
        status, output = self.launch([*prefix, *self.command], variables | {"FAULT": fault})
        self.assertNotEqual(status, 0, output)
        self.assertEqual(self.causes(), [CAUSES[fault]], self.report_text())
        self.assert_explained(fault, self.failing_rank)
        return output

    def test_a_healthy_job_is_one_healthy_run(self):
        status, output = self.launch([*RUN, *self.command])
        self.assertEqual(status, 0, output)
        self.assertNotIn("cuguard:", output)
        self.assertEqual(self.causes(), ["healthy"], self.report_text())
        self.assertEqual(self.ranks(), list(self.all_ranks))

    def test_run_names_the_rank_and_line_of_an_exception(self):
        self.assertIn("[application-error]", self.assert_planted("raise", RUN, {}))

    def test_a_preloaded_job_names_the_rank_and_line_that_starved(self):
        self.assert_planted("starve", [], PRELOADED)


class Spawn(OneLaunch, unittest.TestCase):
    command = (*PYTHON, JOBS / "spawn_job.py", "2")


class Accelerate(OneLaunch, unittest.TestCase):
    options = ("--multi_gpu", "--num_processes=2", "--main_process_ip=127.0.0.1")
    command = (TORCH_BIN / "accelerate", "launch", *options, JOBS / "accelerate_job.py")


class Lightning(OneLaunch, unittest.TestCase):
    command = (*PYTHON, JOBS / "lightning_job.py", "2")


class Hydra(OneLaunch, unittest.TestCase):
    command = (*TORCHRUN, "--nproc-per-node=2", JOBS / "hydra_job.py", "hydra.job.chdir=true")


class RayTrain(OneLaunch, unittest.TestCase):
    command = (*PYTHON, JOBS / "ray_job.py", "2")

    def test_the_jobs_of_a_standing_cluster_are_runs_of_their_own(self):
        options = "--head --block --port=6379 --num-cpus=2 --num-gpus=0 --include-dashboard=false"
        options += " --disable-usage-stats --object-store-memory=100000000"
        token = {"RAY_AUTH_MODE": "token"}
        self.launch([TORCH_BIN / "ray", "get-auth-token", "--generate"], token)
        cluster = self.start([*RUN, TORCH_BIN / "ray", "start", *options.split()], token)
        self.addCleanup(cluster.wait)
        self.addCleanup(cluster.terminate)
        self.assertTrue(any("Ray runtime started" in line for line in cluster.stdout))
        for fault in ("", "raise"):
            self.launch(self.command, token | {"RAY_ADDRESS": "127.0.0.1:6379", "FAULT": fault})
        wait_until(lambda: not self.report()["runs"][-1]["running"], "the workers to end")
        self.assertEqual(self.causes(), ["healthy", "application-error"], self.report_text())
        self.assert_explained("raise", 1)


class Jupyter(OneLaunch, unittest.TestCase):
    """A kernel is no rank, and so none is named."""

    cell = "import training; training.train(0, 1)"
    command = (*PYTHON, JOBS / "notebook_job.py", cell)
    all_ranks = ()
    failing_rank = None

    def test_each_kernel_is_a_run_of_its_own(self):
        self.launch([*self.command, self.cell], PRELOADED)
        self.assertEqual(self.causes(), ["healthy", "healthy"])

    def test_the_ranks_that_a_cell_starts_are_named(self):
        cell = "import spawn_job; spawn_job.mp.spawn(spawn_job.work, (2,), 2)"
        self.launch([*RUN, *self.command[:-1], cell], {"FAULT": "raise"})
        self.assertEqual(self.causes(), ["application-error"], self.report_text())
        self.assert_explained("raise", 1)


class ElasticTorchrun(Framework, unittest.TestCase):
    """Two agents, each with a host name and a `cuguard run` of its own."""

    def launch_agents(self, fault):
        rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:29400", "--rdzv-id=job"]
        options = ["--nnodes=2", "--max-restarts=1", "--local-addr=127.0.0.1", *rendezvous]
        variables = {"FAULT": fault, "SIM_NCCL_DIR": str(self.folder)}
        agents = []
        for node in range(2):
            torchrun = [TORCHRUN[0], *options, f"--rdzv-conf=is_host={int(node == 0)}"]
            line = shlex.join([*RUN, *torchrun, str(JOBS / "elastic_job.py")])
            command = ["unshare", "--uts", "sh", "-c", f"hostname node{node}; exec {line}"]
            agents.append(self.start(command, variables))
        for agent in agents:
            output = agent.communicate(timeout=300)[0]
            self.assertEqual(agent.returncode, 0, output)

    def test_a_healthy_job_is_one_healthy_run(self):
        self.launch_agents("")
        self.assertEqual((self.causes(), self.ranks()), (["healthy"], [0, 1]))
        self.assertEqual({each["host"] for each in self.report()["processes"]}, {"node0", "node1"})

    def test_the_attempt_before_a_restart_names_its_rank_and_line(self):
        self.launch_agents("raise")
        self.assertEqual(self.causes(), ["application-error", "healthy"], self.report_text())
        self.assertEqual(self.ranks(), [0, 1])
        self.assert_explained("raise", 1)
