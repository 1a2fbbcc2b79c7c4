"""What a job costs its PostgreSQL server, for the sum in docs/production.md."""

import time
from functools import partial

from ..loopback import fetch
from ..postgres import Metered
from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Sample, Side, Workload
from .pacing import counted, finished, submit

SECONDS = 8
SLOW_JOBS = 8


def load(spider: str, jobs: int, settings: dict[str, object], rig: Rig) -> Sample:
    """The shop, whose product pages give an item each. A first job warms the server's caches."""

    def crawl(seconds: float) -> tuple[int, float]:
        began, pages = time.monotonic(), 0
        while time.monotonic() < began + seconds:
            limited = settings | {"max_time": seconds}
            ids = [submit(port, spider, settings=limited) for _ in range(jobs)]
            pages += sum(finished(port, job_id)["stats"]["pages"] for job_id in ids)
        return pages, time.monotonic() - began

    arguments = ["serve", "--project", str(rig.projects[OURS]), "--dir", str(scratch())]
    arguments += ["--max-jobs", str(SLOW_JOBS)]
    with (
        Metered() as server,
        rig.server(OURS, "shop", *arguments, env={"NETWEIR_DB": server.fresh()}) as (_, port),
    ):
        fetch(port, "/spiders")
        crawl(2)
        before = server.cost()
        pages, seconds = crawl(SECONDS)
        cost = server.cost() - before
    figures = {
        "pages a second": pages / seconds,
        "statements a page": cost.statements / pages,
        "server CPU µs a page": 1e6 * cost.cpu / pages,
        "WAL bytes a page": cost.logged / pages,
        "stored bytes a page": cost.stored / pages,
        "statements a job-second": cost.statements / jobs / seconds,
        "server CPU ms a job-second": 1e3 * cost.cpu / jobs / seconds,
    }
    return Sample(figures, [{"count": min(pages, 100)}])


WORKLOADS = [
    Workload(
        "database-load",
        "What a page costs the PostgreSQL server",
        [
            Side("one job at full speed", OURS, partial(load, "shop", 1, {})),
            Side("one job on two workers", OURS, partial(load, "shop", 1, {"workers": 2})),
            Side(
                f"{SLOW_JOBS} slow jobs",
                OURS,
                partial(load, "shop_slow", SLOW_JOBS, {"concurrency": 1}),
            ),
        ],
        [],
        partial(counted, 100),
    )
]
