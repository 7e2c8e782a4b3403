"""Runs each argument as the cell of a Jupyter kernel of its own, as a notebook's server would."""

import sys

from jupyter_client.manager import start_new_kernel

failed = False
for cell in sys.argv[1:]:
    manager, client = start_new_kernel(startup_timeout=200)
    failed |= client.execute_interactive(cell)["content"]["status"] != "ok"
    client.stop_channels()
    manager.shutdown_kernel()
sys.exit(failed)
