"""A Slurm cluster of one node, with all its files in a folder."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

# A requeued job waits for its credential to expire, which by default takes two minutes.
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket,cred_expire=10
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/{tracker}
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def wait_until(is_met, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not is_met():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.1)


@contextlib.contextmanager
def daemon(folder, *command):
    log = folder / f"{command[0]}.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    try:
        yield
    except TimeoutError:
        print(log.read_text()[-2000:])
        raise
    finally:
        process.terminate()
        process.wait()


def is_idle():
    return subprocess.run(["sinfo", "-ho%t"], capture_output=True).stdout == b"idle\n"


@contextlib.contextmanager
def slurm_node(tracker):
    """`tracker` decides how Slurm signals a job: each process (linuxproc) or the group (pgid)."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, tracker=tracker))
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "spool").mkdir()
        os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        socket = folder / "munge.socket"
        stack.enter_context(daemon(folder, "munged", "-Ff", f"--socket={socket}", *files))
        wait_until(socket.exists, "munge")
        stack.enter_context(daemon(folder, "slurmctld", "-D"))
        stack.enter_context(daemon(folder, "slurmd", "-D"))
        wait_until(is_idle, "the node to be idle", 30)
        yield
