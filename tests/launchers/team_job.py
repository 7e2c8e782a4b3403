"""A job on the simulated device that fails as TEAM_FAULT says, for the recipes of the manual."""

import os
import signal
from pathlib import Path

import stand_in as gpu

ASSERTION, UNCORRECTABLE_ECC = 710, 214

fault = os.environ["TEAM_FAULT"]
rank = int(os.environ.get("SLURM_PROCID", "0"))
attempt = int(os.environ.get("SLURM_RESTART_COUNT", "0"))
gpu.call("cudaSetDevice", rank)
gpu.matmul()
if rank == 0:
    with Path("attempts").open("a") as attempts:
        print(os.environ.get("CUGUARD_RESERVE", "default"), file=attempts)
    if fault == "killed" and attempt == 0:
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "starved":
        live = gpu.fill_card()
        gpu.fft(512)
        for _ in range(3):
            gpu.call("cusolverDnCreate", gpu.byref(gpu.c_void_p()))
    if fault in ("bad-index", "broken-card"):
        gpu.function("sim_fault")(ASSERTION if fault == "bad-index" else UNCORRECTABLE_ECC)
        gpu.call("cudaDeviceSynchronize")
    if fault == "raises":
        raise ValueError("a \"quoted\" $(touch injected) `touch injected` 'label'")
    if fault == "stuck-kernel":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        Path("pid").write_text(str(os.getpid()))
        gpu.launch("spin")  # One that has never ended might only be long.
        gpu.call("cudaDeviceSynchronize")
        gpu.function("sim_next_kernel_takes")(gpu.c_uint64(100_000))
        gpu.launch("spin")
        gpu.call("cudaDeviceSynchronize")
    Path("finished").touch()
