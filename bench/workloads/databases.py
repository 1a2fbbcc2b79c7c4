"""One job on PostgreSQL beside the same job on SQLite, with the server's work counted in."""

from collections.abc import Callable
from functools import partial

from ..loopback import fetch, fetch_json
from ..postgres import Cost, Metered
from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Sample, Side, Target, Workload, json_lines
from .crawls import CRAWLS, JOB_CPU, Crawl


def job(crawl: Crawl, url: str, cost: Callable[[], Cost], rig: Rig) -> Sample:
    """The first job of a new daemon. `cost` reads the server's meter."""
    arguments = ["serve", "--project", str(rig.projects[OURS]), "--dir", str(scratch())]
    with rig.server(OURS, crawl.site, *arguments, env={"NETWEIR_DB": url}) as (daemon, port):
        fetch(port, "/spiders")
        served, start_up, before = rig.sites.requests(), daemon.settled_cpu(), cost()
        record = fetch_json(port, "/crawl?wait=60", {"spider": crawl.spider})
        if record["state"] != "finished":
            raise daemon.failure(f"left the job {record['state']}: {record['error']}")
        cpu, server = daemon.settled_cpu() - start_up, cost() - before
        pages = rig.sites.requests() - served
        figures = {"requests": pages, JOB_CPU: cpu + server.cpu}
        if url:
            figures |= {
                "of it the server's": server.cpu,
                "statements a page": server.statements / pages,
                "bytes logged a page": server.logged / pages,
                "bytes stored a page": server.stored / pages,
            }
        return Sample(figures, json_lines(fetch(port, f"/jobs/{record['id']}/items")))


def on_postgres(crawl: Crawl, rig: Rig) -> Sample:
    with Metered() as server:
        return job(crawl, server.fresh(), server.cost, rig)


WORKLOADS = [
    Workload(
        f"{crawl.name}-postgres",
        f"{crawl.title}, as a job on each database",
        [
            Side("PostgreSQL", OURS, partial(on_postgres, crawl)),
            Side("SQLite", OURS, partial(job, crawl, "", lambda: Cost(0, 0, 0, 0))),
        ],
        [Target(JOB_CPU, "SQLite", "at most", 1.3)],
        crawl.check,
    )
    for crawl in CRAWLS
    if crawl.site == "shop"
]
