"""The queue's calls with a long history, beside the same with just enough jobs to fill a page."""

import sqlite3
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from .. import BenchError
from ..loopback import fetch, fetch_json
from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload, json_lines

LONG = 100_000
PAGE = 100
CALLS = 30
SHORT = "no history"

# Each filter is met by PAGE of the oldest jobs. In a long history each of its parts is also met
# by many newer ones, so an index on fewer columns than the filter has would show.
FILTERS = [
    "",
    "project=old",
    "spider=rare",
    "state=failed",
    "project=a&spider=y",
    "project=a&state=cancelled",
    "spider=x&state=cancelled",
    "project=a&spider=x&state=cancelled",
]
OLDEST = [("old", "rare", "failed"), ("a", "y", "finished"), ("a", "x", "cancelled")]
NEWER = [("a", "x", "finished"), ("b", "y", "cancelled")]

POST = "POST /crawl ms"
JOB = "claim and run ms"
PAGES = {f"/jobs?{query} ms": f"/jobs?{query}" for query in FILTERS}


def fill(data: Path, newer: int) -> None:
    """Adds copies of the one job that the database holds."""
    kinds = OLDEST * PAGE + NEWER * (newer // len(NEWER))
    with closing(sqlite3.connect(data / "netweir.db")) as db, db:
        db.executemany(
            """INSERT INTO jobs (id, project, spider, state, priority, stats, created_at,
                   started_at, finished_at)
               SELECT hex(randomblob(16)), ?, ?, ?, 0, stats, created_at, started_at, finished_at
               FROM jobs WHERE seq = 1""",
            kinds,
        )
        db.execute(
            """INSERT INTO inputs (job, args, settings, start_urls, private)
               SELECT seq, args, settings, start_urls, private FROM jobs, inputs
               WHERE job = 1 AND seq > 1"""
        )


def median_ms(call: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        call()
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(CALLS))


def run(newer: int, rig: Rig) -> Sample:
    order = {"spider": "one_page"}

    def whole_job() -> str:
        job = fetch_json(port, "/crawl?wait=60", order)
        if job["state"] != "finished":
            raise BenchError(f"a job is {job['state']}: {job['error']}")
        return str(job["id"])

    data = scratch()
    with rig.daemon("shop", data) as (daemon, port):
        whole_job()
        daemon.stop()
    fill(data, newer)
    with rig.daemon("shop", data) as (daemon, port):
        figures = {}
        for figure, path in PAGES.items():
            if len(fetch_json(port, path)["jobs"]) != PAGE:
                raise BenchError(f"{path} did not give a full page")
            figures[figure] = median_ms(partial(fetch, port, path))
        figures[JOB] = median_ms(whole_job)
        items = json_lines(fetch(port, f"/jobs/{whole_job()}/items"))
        fetch(port, "/drain", {})  # so that no job runs beside the calls
        figures[POST] = median_ms(partial(fetch, port, "/crawl", order))
    return Sample(figures, items)


def check(items: Items) -> None:
    if items != [{"status": 200}]:
        raise BenchError(f"the last job gave {items}")


WORKLOADS = [
    Workload(
        "history",
        f"The queue with {LONG:,} jobs in its history",
        [Side(f"{LONG:,} jobs", OURS, partial(run, LONG)), Side(SHORT, OURS, partial(run, 0))],
        [Target(figure, SHORT, "at most", 2) for figure in (POST, JOB, *PAGES)],
        check,
    )
]
