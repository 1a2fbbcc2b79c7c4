"""Helpers for the tests of several nodes on one database."""

import contextlib
import os
import signal

from support.daemon import descendants
from support.project import wait_until

#: Short, but more than a busy machine keeps a healthy node waiting.
TIMEOUT = 4
HASTY = ("--node-timeout", str(TIMEOUT))


def nodes(daemon):
    return {node["name"]: node for node in daemon.get("/nodes").ok()["nodes"]}


def name_of(daemon):
    """It waits for the node to join."""
    return daemon.get("/nodes").ok()["node"]


def runner(daemons, job_id):
    """The one that runs the job, once one does, and then the others."""

    def holder():
        job = daemons[0].job(job_id)
        return job["state"] == "running" and job["node"]

    name = wait_until(holder)
    return sorted(daemons, key=lambda daemon: name_of(daemon) != name)


def signal_all(pids, how):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, how)


@contextlib.contextmanager
def frozen(daemon):
    """Stops the daemon and all its processes, as a suspended machine does."""
    daemon.process.send_signal(signal.SIGSTOP)
    pids = [*descendants(daemon.process.pid), daemon.process.pid]
    signal_all(pids, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(pids, signal.SIGCONT)
