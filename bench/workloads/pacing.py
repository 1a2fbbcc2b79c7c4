"""A rate that jobs share, and requests that wait for their time."""

import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from .. import BenchError
from ..loopback import fetch, fetch_json
from ..postgres import Metered, sql
from ..process import cpu_of, memory_of
from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload, json_lines

RATE, JOBS, SECONDS = 200, 4, 10
DELAYED = 100_000
USED = "% of the limit used"
SHARE = "% of an equal share, least job"
LATEST = "ms late, worst"
CPU = "% of a core"
MEMORY = "MB above an idle daemon"


def submit(port: int, spider: str, **fields: Any) -> str:
    return str(fetch_json(port, "/crawl", {"spider": spider, **fields})["id"])


def finished(port: int, job_id: str) -> Any:
    job = fetch_json(port, f"/jobs/{job_id}?wait=100")
    if job["state"] != "finished":
        raise BenchError(f"the job is {job['state']}: {job['error']}")
    return job


def items_of(port: int, job_id: str) -> Items:
    finished(port, job_id)
    return json_lines(fetch(port, f"/jobs/{job_id}/items"))


def shared_rate(rig: Rig, slots: Sequence[int] = (JOBS,), db: str | None = None) -> Sample:
    """Each number in `slots` is a node, which runs that many of the jobs."""
    folder, env = scratch(), {"NETWEIR_DB": db} if db else {}
    with ExitStack() as nodes:
        for node, count in enumerate(slots):
            arguments = ["serve", "--project", str(rig.projects[OURS]), "--max-jobs", str(count)]
            arguments += ["--dir", str(folder / str(node))]
            _, port = nodes.enter_context(rig.server(OURS, "shop", *arguments, env=env))
            fetch(port, "/spiders")
        settings = {"max_time": SECONDS + 4}
        jobs = [submit(port, "shared_rate", settings=settings) for _ in range(JOBS)]
        times = [[item["time"] for item in items_of(port, job)] for job in jobs]
    # The time that a number of whole periods took, once every job had begun.
    every = sorted(each for job in times for each in job if each >= max(map(min, times)))
    if len(every) <= RATE * SECONDS:
        raise BenchError(f"the jobs fetched only {len(every)} pages")
    first, last = every[0], every[RATE * SECONDS]
    least = min(sum(first <= each < last for each in job) for job in times)
    used, share = SECONDS / (last - first), least * JOBS / (RATE * SECONDS)
    return Sample({USED: 100 * used, SHARE: 100 * share}, [{"count": len(times)}])


def rate_of_cluster(rig: Rig) -> Sample:
    with Metered() as server:
        db = server.fresh()
        sample = shared_rate(rig, (2, 1, 1), db)
        calls = "SELECT SUM(calls) FROM pg_stat_statements WHERE query ~ '(JOIN|INTO) rates'"
        [(statements,)] = sql(server.url(), calls)
    each = float(statements) / (RATE * (SECONDS + 4))
    return Sample({**sample.figures, "statements for the limit, a request": each}, sample.items)


def due_work(count: int, gap: float, rig: Rig) -> Sample:
    """Lateness runs to the callback, so it includes the download."""
    with rig.daemon("shop") as (_, port):
        job_id = submit(port, "delayed", args={"count": count, "wait": gap + 1, "gap": gap})
        late = [1000 * item["late"] for item in items_of(port, job_id)]
    if min(late) < 0 or len(late) != count:
        raise BenchError(f"of {count} requests {len(late)} came, the earliest {min(late)} ms late")
    return Sample({LATEST: max(late), "ms late, median": statistics.median(late)}, [{"count": 1}])


def waiting(period: float | None, rig: Rig) -> Sample:
    """With a `period`, one more request comes that often, so that the job keeps its worker."""

    def is_waiting() -> bool:
        job = fetch_json(port, f"/jobs/{job_id}")
        return bool(job["stats"]["queued"] > DELAYED if period else job["run_at"])

    with rig.daemon("shop") as (daemon, port):
        daemon.settled_cpu()
        idle = memory_of(daemon.tree())
        args = {"count": DELAYED, "wait": 3600, "gap": 1, "period": period}
        job_id = submit(port, "delayed", args=args)
        daemon.wait_until(is_waiting)
        before, began = daemon.settled_cpu(), time.monotonic()
        time.sleep(SECONDS)
        cpu = (cpu_of(daemon.tree()) - before) / (time.monotonic() - began)
        memory = (memory_of(daemon.tree()) - idle) / 1e6
        queued = fetch_json(port, f"/jobs/{job_id}")["stats"]["queued"]
    return Sample({CPU: 100 * cpu, MEMORY: memory}, [{"count": min(queued, DELAYED)}])


def counted(count: int, items: Items) -> None:
    if items != [{"count": count}]:
        raise BenchError(f"expected a count of {count}, not {items}")


WORKLOADS = [
    Workload(
        "shared-rate",
        f"{RATE} requests a second, shared by {JOBS} jobs",
        [Side("ours", OURS, shared_rate), Side("three nodes", OURS, rate_of_cluster)],
        [Target(USED, None, "at least", 95, each_side=True)],
        partial(counted, JOBS),
    ),
    Workload(
        "due-requests",
        "How late a timed request reaches its callback",
        [
            Side("worker given up between them", OURS, partial(due_work, 3, 4)),
            Side("worker kept", OURS, partial(due_work, 100, 0.05)),
        ],
        [Target(LATEST, None, "at most", 50, each_side=True)],
        partial(counted, 1),
    ),
    Workload(
        "delayed-requests",
        f"{DELAYED:,} requests that are not due",
        [
            Side("worker given up", OURS, partial(waiting, None)),
            Side("worker kept", OURS, partial(waiting, 2)),
        ],
        [
            Target(CPU, None, "at most", 1, each_side=True),
            Target(MEMORY, None, "at most", 50, each_side=True),
        ],
        partial(counted, DELAYED),
    ),
]
