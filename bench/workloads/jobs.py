"""One-page jobs through Scrapyd's protocol: one at a time, and then a queue of them.

Each service runs as many jobs at once as it does by default.
"""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

from .. import BenchError
from ..loopback import HOST, fetch, fetch_json, free_ports, listening
from ..process import PATIENCE, Process
from ..programs import NETWEIR_04, OURS, SCRAPYD, Program, copy_project, with_scrapy
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload, json_lines
from .history import check

LATENCY = "median ms a job"
RATE = "jobs/s"
PROJECT, SPIDER = "default", "one_page"

ONE_AT_A_TIME = 7
# The queue is as long as this many seconds of jobs run one at a time, within these bounds.
QUEUE_SECONDS = 4
SHORTEST_QUEUE, LONGEST_QUEUE = 16, 400
KEPT = 1000

SCRAPYD_CONF = """
[scrapyd]
bind_address = {host}
http_port = {port}
poll_interval = 0.05
jobs_to_keep = {kept}
logs_dir = {data}/logs
items_dir = {data}/items
eggs_dir = {data}/eggs
dbs_dir = {data}/dbs
"""


def schedule(port: int) -> str:
    query = urlencode({"project": PROJECT, "spider": SPIDER})
    reply = fetch_json(port, "/schedule.json", query.encode())
    if reply["status"] != "ok":
        raise BenchError(f"a job was refused: {reply}")
    return str(reply["jobid"])


def run_jobs(port: int, count: int, ids: list[str]) -> float:
    """Seconds from the first call until no job is pending or running."""
    began = time.perf_counter()
    ids.extend(schedule(port) for _ in range(count))
    while (now := fetch_json(port, "/daemonstatus.json"))["pending"] or now["running"]:
        spent = time.perf_counter() - began
        if spent > PATIENCE:
            raise BenchError(f"jobs were left after {PATIENCE} s: {now}")
        # Asking costs every service the same share of its time, however slow it is.
        time.sleep(max(0.001, spent / 50))
    return time.perf_counter() - began


def measure(server: Process, port: int) -> Sample:
    ids: list[str] = []
    run_jobs(port, 1, ids)
    latency = statistics.median(run_jobs(port, 1, ids) for _ in range(ONE_AT_A_TIME))
    count = min(max(round(QUEUE_SECONDS / latency), SHORTEST_QUEUE), LONGEST_QUEUE)
    before = server.settled_cpu()
    seconds = run_jobs(port, count, ids)
    cpu = server.settled_cpu() - before
    items: Items = []
    for job in ids:
        check(items := json_lines(fetch(port, f"/items/{PROJECT}/{SPIDER}/{job}.jl")))
    figures = {LATENCY: latency * 1000, RATE: count / seconds, "CPU ms a job": cpu * 1000 / count}
    return Sample(figures, items)


@contextmanager
def service(
    rig: Rig, program: Program, project: Path, *flags: str, env: dict[str, str] | None = None
) -> Iterator[tuple[Process, int]]:
    arguments = ["serve", "--project", f"{PROJECT}={project}", "--dir", str(scratch()), *flags]
    with rig.server(program, "shop", *arguments, env=env) as started:
        yield started


def native(program: Program, flags: list[str], rig: Rig) -> Sample:
    with service(rig, program, rig.projects[program] / "spiders", *flags) as (server, port):
        return measure(server, port)


def ours_on_scrapy(rig: Rig) -> Sample:
    with service(rig, OURS, copy_project(SCRAPYD), env=with_scrapy()) as (server, port):
        return measure(server, port)


def scrapyd(rig: Rig) -> Sample:
    [port] = free_ports(1)
    conf = SCRAPYD_CONF.format(host=HOST, port=port, kept=KEPT, data=scratch())
    (rig.projects[SCRAPYD] / "scrapyd.conf").write_text(conf)
    with rig.start(SCRAPYD, "shop", "--pidfile=") as server:
        server.wait_until(lambda: listening(port))
        return measure(server, port)


def beside(peer: Program, times: int) -> list[Target]:
    return [
        Target(LATENCY, peer.label, "at most", 1 / times),
        Target(RATE, peer.label, "at least", times),
    ]


WORKLOADS = [
    Workload(
        "job",
        "A one-page job of a Netweir spider, from schedule.json to finished",
        [
            Side(OURS.label, OURS, partial(native, OURS, [])),
            Side(NETWEIR_04.label, NETWEIR_04, partial(native, NETWEIR_04, ["--keep", str(KEPT)])),
        ],
        beside(NETWEIR_04, 20),
        check,
    ),
    Workload(
        "job-scrapy",
        "A one-page job of a Scrapy project, from schedule.json to finished",
        [Side(OURS.label, OURS, ours_on_scrapy), Side(SCRAPYD.label, SCRAPYD, scrapyd)],
        beside(SCRAPYD, 8),
        check,
    ),
]
