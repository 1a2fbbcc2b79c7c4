"""The dashboard's views of a large database, and what open dashboards cost a crawl."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from .. import BenchError
from ..loopback import fetch, fetch_json
from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload
from .history import LONG, fill, median_ms

ITEMS = 1_000_000
WATCHED_ITEMS = 5 * ITEMS  # long enough for each tab to ask many times
TABS = 10
NOBODY = "nobody watching"
WALL = "wall s"
CPU = "CPU s"

#: A tab asks for its view again a second after the last reply, while a job in it runs.
PAUSE = 1.0

# Each view, and something that it must show.
VIEWS = {
    "home": ("/", "big"),
    "jobs": ("/ui/jobs", "big"),
    "failed jobs": ("/ui/jobs?state=failed", "rare"),
    "job": ("/ui/jobs/big", "polyline"),
    "first items": ("/ui/jobs/big/items", "Items 1 to 50"),
    "last items": (f"/ui/jobs/big/items?offset={ITEMS - 50}", f"to {ITEMS:,}"),
    "log": ("/ui/jobs/big/log", "Filter the log"),
    "log search": ("/ui/jobs/big/log?text=absent", "No line here matches"),
    "spiders": ("/ui/spiders", "many"),
    "spider": ("/ui/spiders/{project}/many", "big"),
    "schedules": ("/ui/schedules", "yearly"),
    "schedule": ("/ui/schedules/{schedule}", "Next firings"),
    "try": ("/ui/try", "many"),
}
WATCHED = ["/", "/ui/jobs", "/ui/jobs/big", "/ui/jobs/big/items", "/ui/jobs/big/log"]


def finish(port: int, job: Any) -> Any:
    while job["state"] in ("pending", "running"):
        job = fetch_json(port, f"/jobs/{job['id']}?wait=30")
    if job["state"] != "finished":
        raise BenchError(f"a job is {job['state']}: {job['error']}")
    return job


def start(port: int, name: str, count: int) -> Any:
    return fetch_json(port, "/crawl", {"spider": "many", "id": name, "args": {"count": count}})


def views(rig: Rig) -> Sample:
    data = scratch()
    with rig.daemon("shop", data) as (daemon, port):
        finish(port, start(port, "small", 100))
        daemon.stop()
    fill(data, LONG)
    with rig.daemon("shop", data) as (daemon, port):
        job = finish(port, start(port, "big", ITEMS))
        schedule = fetch_json(port, "/schedules", {"cron": "@yearly", "crawl": {"spider": "many"}})
        figures = {}
        for name, (path, text) in VIEWS.items():
            view = partial(
                fetch, port, path.format(project=job["project"], schedule=schedule["id"])
            )
            if text not in view().decode():
                raise BenchError(f"{path} does not show {text!r}")
            figures[f"{name} ms"] = median_ms(view)
    return Sample(figures, [{"items": job["stats"]["items"]}])


def watched(tabs: int, rig: Rig) -> Sample:
    """The tabs are the requests that browsers make, without the browsers' own work."""
    over = threading.Event()

    def watch(tab: int) -> int:
        served = 0
        over.wait(PAUSE * tab / tabs)
        while not over.is_set():
            fetch(port, WATCHED[tab % len(WATCHED)])
            served += 1
            over.wait(PAUSE)
        return served

    with rig.daemon("shop") as (daemon, port), ThreadPoolExecutor(TABS) as pool:
        for number in range(50):  # so that the lists are full
            finish(port, start(port, f"small-{number}", 100))
        for path in WATCHED:  # the first visit compiles a template
            fetch(port, path.replace("big", "small-0"))
        before, began = daemon.settled_cpu(), time.monotonic()
        job = start(port, "big", WATCHED_ITEMS)
        watchers = [pool.submit(watch, tab) for tab in range(tabs)]
        try:
            job = finish(port, job)
        finally:
            over.set()
        wall = time.monotonic() - began
        served = sum(watcher.result() for watcher in watchers)
        figures = {WALL: wall, CPU: daemon.settled_cpu() - before, "views served": served}
    return Sample(figures, [{"items": job["stats"]["items"]}])


def check(count: int, summary: Items) -> None:
    if summary != [{"items": count}]:
        raise BenchError(f"the job gave {summary}")


WORKLOADS = [
    Workload(
        "dashboard-views",
        f"Each view, with {LONG:,} jobs and a job of {ITEMS:,} items",
        [Side(OURS.label, OURS, views)],
        [Target(f"{name} ms", None, "at most", 50) for name in VIEWS],
        partial(check, ITEMS),
    ),
    Workload(
        "dashboard-watched",
        f"A job of {WATCHED_ITEMS:,} items, with {TABS} dashboards open",
        [
            Side(f"{TABS} dashboards", OURS, partial(watched, TABS)),
            Side(NOBODY, OURS, partial(watched, 0)),
        ],
        [Target(WALL, NOBODY, "at most", 1.05)],
        partial(check, WATCHED_ITEMS),
    ),
]
