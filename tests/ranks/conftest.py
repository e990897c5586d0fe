import os
import sys

import pytest


@pytest.fixture(scope="session")
def torchrun():
    """Arguments for `subprocess` that start two ranks, which talk only over loopback."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    env = os.environ | {"GLOO_SOCKET_IFNAME": interface, "OMP_NUM_THREADS": "1"}
    return lambda *arguments: {"args": [*launcher, *loopback, *map(str, arguments)], "env": env}
