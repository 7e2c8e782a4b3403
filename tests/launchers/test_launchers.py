"""cuguard under torchrun, mpirun and Slurm: preloaded, around the launcher and inside it."""

import shlex
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from launching import HERE, PRELOADED, RANKS, RUN, UNGUARDED, Launching
from slurm_node import slurm_node, wait_until

JOB = [sys.executable, "-B", str(HERE / "job.py")]
BARRIER_JOB = str(HERE / "barrier_job.py")


class Launches(Launching):
    """What must hold under every launcher."""

    launcher = ()

    def assert_verdict(self, cause, rank):
        report = self.report()
        self.assertEqual((report["verdict"]["cause"], report["verdict"]["rank"]), (cause, rank))
        self.assertEqual(sorted(process["rank"] for process in report["processes"]), [0, 1, 2])

    def assert_one_report(self, command):
        status, output = self.launch([*command, *JOB, "starve"], UNGUARDED)
        self.assertNotEqual(status, 0, output)
        self.assertEqual(output.count("[library-out-of-memory]"), 1, output)
        self.assert_verdict("library-out-of-memory", 1)
        (saved,) = self.dumps.glob("report-*.txt")
        self.assertIn("[library-out-of-memory]", saved.read_text())

    def start_barrier_job(self, python, *arguments):
        variables = {"CUGUARD_HANG_AFTER": "2s", "GLOO_SOCKET_IFNAME": "lo"}
        return self.start([*self.launcher, *RUN, python, "-B", BARRIER_JOB, *arguments], variables)

    def assert_absent_from(self, barrier):
        self.assert_verdict("rank-absent", 1)
        evidence = "\n".join(self.report()["verdict"]["evidence"])
        waiting = rf"ranks 0, 2 wait(ed)? on the host, rank [02] in {barrier} at barrier_job"
        self.assertRegex(evidence, waiting)
        self.assertIn("prepare_data", evidence)

    def assert_absent_alive_and_ended(self, process, barrier):
        def is_explained():
            dumps = list(self.dumps.glob("*.cuguard"))
            return len(dumps) == RANKS and self.report()["verdict"]["rank"] == 1

        wait_until(is_explained, "a verdict")
        self.assert_absent_from(barrier)
        process.terminate()
        process.communicate(timeout=60)
        self.assert_absent_from(barrier)

    def signals(self):
        logs = [self.folder / f"signals-{rank}" for rank in range(RANKS)]
        return [log.read_text().split() if log.exists() else [] for log in logs]

    def wait_for(self, word, seconds=60):
        wait_until(lambda: all(word in log for log in self.signals()), word, seconds)

    def test_a_preloaded_job_names_the_rank_that_starved(self):
        status, output = self.launch([*self.launcher, *JOB, "starve"], UNGUARDED | PRELOADED)
        self.assertNotEqual(status, 0, output)
        self.assert_verdict("library-out-of-memory", 1)

    def test_run_around_the_launcher_prints_one_report(self):
        self.assert_one_report([*RUN, *self.launcher])

    def test_run_inside_the_launcher_prints_one_report(self):
        self.assert_one_report([*self.launcher, *RUN])

    def test_run_on_both_sides_prints_one_report(self):
        self.assert_one_report([*RUN, *self.launcher, *RUN])

    def test_a_second_launch_is_a_run_of_its_own(self):
        self.launch([*self.launcher, *RUN, *JOB, "starve"], UNGUARDED)
        self.launch([*self.launcher, *RUN, *JOB, "starve"], UNGUARDED)
        self.assertEqual(len(list(self.dumps.glob("report-*.txt"))), 2)
        self.assert_verdict("library-out-of-memory", 1)

    def assert_brought_through(self, variables, cause):
        status, output = self.launch([*self.launcher, *RUN, *JOB, "starve"], variables)
        self.assertEqual((status, output.count("finished")), (0, RANKS), output)
        self.assertNotIn("no process was recorded", output)
        self.assertEqual(list(self.dumps.glob("report-*")), [])
        self.assert_verdict(cause, None)

    def test_the_defaults_bring_the_job_through(self):
        self.assert_brought_through({}, "rescued")

    def test_the_reserve_brings_the_job_through(self):
        self.assert_brought_through({"CUGUARD_RESERVE": "256M"}, "healthy")


class Torchrun(Launches, unittest.TestCase):
    launcher = ("torchrun", f"--nproc-per-node={RANKS}", "--master-addr=127.0.0.1", "--no-python")

    def start_gloo_job(self, timeout):
        python = Path(shutil.which("torchrun")).with_name("python")
        return self.start_barrier_job(python, "gloo", str(timeout))

    def test_the_rank_that_a_gloo_barrier_waits_for_is_absent(self):
        self.assert_absent_alive_and_ended(self.start_gloo_job(100), "barrier")

    def test_the_ranks_whose_gloo_barrier_timed_out_are_not_the_cause(self):
        output = self.start_gloo_job(6).communicate(timeout=120)[0]
        self.assertIn("Timed out waiting", output)
        self.assert_absent_from("barrier")

    def test_each_rank_gets_a_termination_once(self):
        process = self.start([*RUN, *self.launcher, *RUN, *JOB, "signals"])
        self.wait_for("ready")
        process.terminate()
        process.communicate(timeout=60)
        self.assertEqual(self.signals(), [["ready", "SIGTERM"]] * RANKS)


class Mpirun(Launches, unittest.TestCase):
    loopback = ("--mca", "oob_tcp_if_include", "lo")
    launcher = ("mpirun", "--allow-run-as-root", "--oversubscribe", *loopback, "-n", str(RANKS))

    def test_the_rank_that_an_mpi_barrier_waits_for_is_absent(self):
        process = self.start_barrier_job(sys.executable, "mpi")
        self.assert_absent_alive_and_ended(process, "MPI_Barrier")

    def test_each_rank_gets_a_forwarded_signal_once(self):
        process = self.start([*RUN, *self.launcher, *RUN, *JOB, "signals"])
        self.wait_for("ready")
        for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM):
            process.send_signal(number)
            self.wait_for(number.name)
        process.communicate(timeout=60)
        self.assertEqual(self.signals(), [["ready", "SIGUSR1", "SIGUSR2", "SIGTERM"]] * RANKS)


class Slurm(Launches):
    launcher = ("srun", "--kill-on-bad-exit", "-n", str(RANKS))
    tracker = ""

    @classmethod
    def setUpClass(cls):
        node = slurm_node(cls.tracker)
        node.__enter__()
        cls.addClassCleanup(node.__exit__, None, None, None)

    def submit(self, *options):
        """The batch script outlasts a SIGTERM, as one that requeues itself does."""
        script = "trap : TERM; " + shlex.join(["srun", *RUN, *JOB, "signals"])
        sbatch = ["sbatch", "--parsable", "-n", str(RANKS), *options, "--wrap", script]
        status, job = self.launch(sbatch)
        self.assertEqual(status, 0, job)
        self.addCleanup(subprocess.run, ["scancel", "-Q", job.strip()])
        self.wait_for("ready")
        return job.strip()

    def wait_for_the_end(self):
        wait_until(lambda: not subprocess.check_output(["squeue", "-h"]), "the job to end")

    def test_each_rank_gets_a_signal_from_scancel_once(self):
        job = self.submit()
        for name in ("USR1", "USR2", "TERM"):
            subprocess.check_call(["scancel", f"--signal={name}", job])
            self.wait_for(f"SIG{name}")
        self.wait_for_the_end()
        self.assertEqual(self.signals(), [["ready", "SIGUSR1", "SIGUSR2", "SIGTERM"]] * RANKS)
        self.assert_verdict("healthy", None)


class SlurmSignallingGroups(Slurm, unittest.TestCase):
    tracker = "pgid"


class SlurmSignallingProcesses(Slurm, unittest.TestCase):
    tracker = "linuxproc"

    def test_a_time_limit_brings_only_slurms_own_signals(self):
        self.submit("--time=1", "--signal=USR1@20")
        self.wait_for("SIGTERM", 150)
        self.wait_for_the_end()
        # Slurm itself sends SIGTERM twice, at the limit and to end the job; they may merge.
        for log in self.signals():
            self.assertEqual(log[:3], ["ready", "SIGUSR1", "SIGTERM"])
        self.assertFalse((self.folder / "passed-on").exists())

    def test_srun_without_kill_on_bad_exit_prints_one_report(self):
        self.assert_one_report(["srun", "-n", str(RANKS), *RUN])

    def test_a_requeued_job_is_reported_apart_from_its_first_attempt(self):
        job = self.submit("--requeue")
        subprocess.check_call(["scontrol", "requeue", job])
        self.wait_for("SIGTERM")
        state = ["squeue", "-ho%T"]
        wait_until(lambda: subprocess.check_output(state) == b"PENDING\n", "the requeue")
        for log in self.folder.glob("signals-*"):
            log.unlink()
        subprocess.check_call(["scontrol", "update", f"job={job}", "StartTime=now"])
        self.wait_for("ready", 180)
        self.assertEqual(len(list(self.dumps.glob("*.cuguard"))), 2 * RANKS)
        self.assert_verdict("healthy", None)
