"""How late due work starts, and what schedules and delayed jobs cost while they wait."""

import sqlite3
import statistics
import time
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from .. import BenchError
from ..loopback import fetch, fetch_json
from ..process import cpu_of, memory_of
from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload

SCHEDULES = 10_000
DELAYED = 100_000
FIRINGS = 20
PERIOD = 0.25
IDLE_SECONDS = 5
ORDER = {"spider": "one_page"}

CORE = "% of a core"
ADDED = "MB above an empty daemon"
WORST = {"run_at": "run_at, latest ms", "schedule": "schedule, latest ms"}


def fill(data: Path) -> None:
    """Adds copies of the one schedule and the one job that the database holds."""
    copies = "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT ?)"
    with closing(sqlite3.connect(data / "netweir.db")) as db, db:
        db.execute(
            f"""{copies} INSERT INTO schedules (id, next_at, created_at, shown, private)
                SELECT n, next_at + n, created_at, shown, private FROM schedules, copies""",
            [SCHEDULES - 1],
        )
        db.execute(
            f"""{copies} INSERT INTO jobs (id, project, spider, state, priority, stats, created_at,
                    run_at, not_before)
                SELECT n, project, spider, state, 0, stats, created_at, run_at + n, not_before + n
                FROM jobs, copies""",
            [DELAYED - 1],
        )
        db.execute(
            """INSERT INTO inputs (job, args, settings, start_urls, private)
               SELECT seq, args, settings, start_urls, private FROM jobs, inputs
               WHERE job = 1 AND seq > 1"""
        )


def late_ms(job: dict[str, Any]) -> float:
    started, due = (datetime.fromisoformat(job[name][:-1]) for name in ("started_at", "run_at"))
    return (started - due).total_seconds() * 1000


def run(crowded: bool, rig: Rig) -> Sample:
    data = scratch()
    with rig.daemon("shop", data) as (daemon, port):
        fetch(port, "/crawl", ORDER | {"run_at": time.time() + 86_400})
        fetch(port, "/schedules", {"every": 86_400, "crawl": ORDER})
        empty = memory_of(daemon.tree())
        daemon.stop()
    if crowded:
        fill(data)
    with rig.daemon("shop", data) as (daemon, port):
        before = daemon.settled_cpu()
        time.sleep(IDLE_SECONDS)
        figures = {
            CORE: (cpu_of(daemon.tree()) - before) / IDLE_SECONDS * 100,
            ADDED: (memory_of(daemon.tree()) - empty) / 1e6,
        }
        times = [time.time() + 1 + n * PERIOD for n in range(FIRINGS)]
        ids = {"run_at": [fetch_json(port, "/crawl", ORDER | {"run_at": t})["id"] for t in times]}
        time.sleep(max(0, times[-1] - time.time()))
        fields = {"every": PERIOD, "overlap": "allow", "crawl": ORDER}
        schedule = fetch_json(port, "/schedules", fields)["id"]
        time.sleep((FIRINGS + 1) * PERIOD)
        fetch(port, f"/schedules/{schedule}/pause", {})
        made = fetch_json(port, f"/jobs?schedule={schedule}")["jobs"]
        ids["schedule"] = [job["id"] for job in made[:FIRINGS]]
        items = []
        for kind, some in ids.items():
            jobs = [fetch_json(port, f"/jobs/{one}?wait=60") for one in some]
            items += [{"state": job["state"]} for job in jobs]
            figures[f"{kind}, median ms"] = statistics.median(map(late_ms, jobs))
            figures[WORST[kind]] = max(map(late_ms, jobs))
    return Sample(figures, items)


def check(items: Items) -> None:
    if items != [{"state": "finished"}] * 2 * FIRINGS:
        raise BenchError(f"the due jobs ended as {items}")


WORKLOADS = [
    Workload(
        "schedules",
        f"Idle cost and lateness, with {SCHEDULES:,} schedules and {DELAYED:,} jobs waiting",
        [
            Side("all waiting", OURS, partial(run, True)),
            Side("one of each waiting", OURS, partial(run, False)),
        ],
        [
            Target(CORE, None, "at most", 1),
            Target(ADDED, None, "at most", 50),
            *(Target(figure, None, "at most", 50) for figure in WORST.values()),
        ],
        check,
    )
]
