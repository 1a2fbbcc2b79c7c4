"""A job with a very long queue, whose daemon is killed and started again."""

import os
import signal
import time
from functools import partial

from .. import BenchError
from ..loopback import fetch, fetch_json
from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload, json_lines

MILLION = 1_000_000
QUEUEING = "s to queue"
RESTART = "s until fetching again"
MEMORY = "peak MB"


def run(size: int, rig: Rig) -> Sample:
    def stats() -> dict[str, int]:
        job = fetch_json(port, f"/jobs/{job_id}")
        if job["finished_at"]:
            raise BenchError(f"the job is {job['state']}: {job['error']}")
        return dict(job["stats"])

    data = scratch()
    with rig.daemon("shop", data) as (daemon, port):
        began = time.monotonic()
        job_id = fetch_json(port, "/crawl", {"spider": "backlog", "args": {"size": size}})["id"]
        while not (before := stats())["items"]:
            time.sleep(0.05)
        queueing = time.monotonic() - began
        os.kill(daemon.pid, signal.SIGKILL)
        first = daemon.stop()
    began = time.monotonic()
    with rig.daemon("shop", data) as (daemon, port):
        # The killed daemon may have stored one more batch, so progress is counted from now.
        before = stats()
        while (after := stats())["pages"] == before["pages"]:
            time.sleep(0.02)
        restart = time.monotonic() - began
        if after["pages"] + after["queued"] != size + 1:
            raise BenchError(f"of {size + 1} requests the resumed job has {after}")
        items = json_lines(fetch(port, f"/jobs/{job_id}/items"))
        second = daemon.stop()
    memory = max(first.memory, second.memory) / 1e6
    return Sample({QUEUEING: queueing, RESTART: restart, MEMORY: memory}, items)


def check(items: Items) -> None:
    if items != [{"queued": "all"}]:
        raise BenchError(f"the job gave {items}")


def side(size: int) -> Side:
    return Side(f"{size:,} URLs", OURS, partial(run, size))


WORKLOADS = [
    Workload(
        "backlog",
        "A million queued URLs, and a restart",
        [side(MILLION)],
        [Target(MEMORY, None, "at most", 200), Target(RESTART, None, "at most", 5)],
        check,
    ),
    Workload(
        "backlog-10m",
        "Ten million queued URLs, beside one million",
        [side(10 * MILLION), side(MILLION)],
        [Target(figure, side(MILLION).label, "at most", 10) for figure in (QUEUEING, RESTART)],
        check,
        by_default=False,
    ),
]
