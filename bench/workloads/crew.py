"""One job on many workers. Times run from the post of the job to its end."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from .. import BenchError
from ..loopback import HOST, fetch, fetch_json
from ..postgres import Metered
from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload, json_lines
from .pacing import counted, submit

HEAVY_PAGES, DEEP_PAGES = 3000, 30_000
#: On the slow site each worker has this many requests under way, and so many seconds of work.
LATENCY, AT_ONCE, SECONDS = 0.1, 8, 15
#: In a shorter job, most statements are those of workers joining and of sharing out the last pages.
DEEP_SECONDS = 60
ITEMS, PAGES, STATEMENTS = "items/s", "pages/s", "statements for ten pages"
ONE_WORKER, ONE_NODE = "workers=1", "one node"


@contextmanager
def slow_site() -> Iterator[str]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while await reader.readuntil(b"\r\n\r\n"):
                await asyncio.sleep(LATENCY)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(answer, HOST, 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://{HOST}:{server.sockets[0].getsockname()[1]}"
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


@contextmanager
def nodes(rig: Rig, count: int, slots: int, env: dict[str, str]) -> Iterator[int]:
    """Gives the first one's port, once all have loaded the project."""
    folder, ports = scratch(), []
    with ExitStack() as running:
        for number in range(count):
            flags = ["--dir", str(folder / str(number)), "--max-jobs", str(slots)]
            arguments = ["serve", "--project", str(rig.projects[OURS]), *flags]
            ports.append(running.enter_context(rig.server(OURS, "shop", *arguments, env=env))[1])
            fetch(ports[-1], "/spiders")
        yield ports[0]


def seconds_for(port: int, spider: str, count: int, **settings: Any) -> tuple[float, str]:
    began = time.perf_counter()
    job_id = submit(port, spider, args={"count": count}, settings=settings)
    job = fetch_json(port, f"/jobs/{job_id}?wait=100")
    if job["state"] != "finished":
        raise BenchError(f"the job is {job['state']}: {job['error']}")
    return time.perf_counter() - began, job_id


def each_once(port: int, job_id: str, count: int) -> Items:
    items = json_lines(fetch(port, f"/jobs/{job_id}/items"))
    if not len(items) == len({str(item) for item in items}) == count:
        raise BenchError(f"{count} pages gave {len(items)} items, or one of them twice")
    return [{"count": 1}]


def heavy(workers: int, rig: Rig) -> Sample:
    with nodes(rig, 1, 2, {}) as port:
        seconds, job_id = seconds_for(port, "heavy", HEAVY_PAGES, workers=workers)
        return Sample({ITEMS: HEAVY_PAGES / seconds}, each_once(port, job_id, HEAVY_PAGES))


def tree(rig: Rig, count: int, pages: int, env: dict[str, str], **settings: Any) -> Sample:
    """Every statement counts, the nodes' heartbeats and the wait for the job too."""
    with Metered() as server, nodes(rig, count, 1, {"NETWEIR_DB": server.fresh(), **env}) as port:
        before = server.cost()
        seconds, job_id = seconds_for(port, "tree", pages, workers=count, **settings)
        statements = (server.cost() - before).statements
        figures = {PAGES: pages / seconds, STATEMENTS: 10 * statements / pages}
        return Sample(figures, each_once(port, job_id, pages))


def slow(count: int, seconds: int, rig: Rig) -> Sample:
    pages = round(count * seconds * AT_ONCE / LATENCY)
    with slow_site() as site:
        return tree(rig, count, pages, {"BENCH_SLOW_SITE": site}, concurrency=AT_ONCE)


WORKLOADS = [
    Workload(
        "workers-cores",
        "Callbacks that keep a core busy, on SQLite",
        [Side("workers=2", OURS, partial(heavy, 2)), Side(ONE_WORKER, OURS, partial(heavy, 1))],
        [Target(ITEMS, ONE_WORKER, "at least", 1.7)],
        partial(counted, 1),
    ),
    Workload(
        "workers-nodes",
        f"One job on a site that answers in {LATENCY} s, {AT_ONCE} requests at once on each node",
        [
            Side("eight nodes", OURS, partial(slow, 8, SECONDS)),
            Side(ONE_NODE, OURS, partial(slow, 1, SECONDS)),
        ],
        [Target(PAGES, ONE_NODE, "at least", 7)],
        partial(counted, 1),
    ),
    Workload(
        "workers-statements",
        f"One job of {DEEP_PAGES:,} quick pages on three nodes",
        [Side("ours", OURS, lambda rig: tree(rig, 3, DEEP_PAGES, {}))],
        [Target(STATEMENTS, None, "at most", 1)],
        partial(counted, 1),
    ),
    Workload(
        "workers-statements-slow",
        f"One job on the slow site and eight nodes, with a queue of {DEEP_SECONDS} s",
        [Side("ours", OURS, partial(slow, 8, DEEP_SECONDS))],
        [Target(STATEMENTS, None, "at most", 1)],
        partial(counted, 1),
    ),
]
