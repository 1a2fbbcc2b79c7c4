"""What the service holds after many realtime calls and reloads, beside what it held early on."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

from .. import BenchError
from ..loopback import HOST, fetch_json
from ..process import PATIENCE, Process, memory_of
from ..programs import OURS
from ..rig import Rig, scratch
from ..workload import Sample, Side, Target, Workload
from .realtime import check, product, wrk

CALLS = 100_000
RELOADS = 1_000
# A reload is partly waiting, so several projects are edited at once.
PROJECTS = ["a", "b", "c", "d"]
# The share of the calls, and of the reloads, that comes before the early reading.
EARLY = 0.25

EDITED = """
from shop import Shop


class Edited(Shop):
    name = "edited"

    def parse(self, page):
        yield {{"edit": {edit}}}
"""


def holdings(daemon: Process, when: str) -> dict[str, float]:
    daemon.settled_cpu()
    tree = daemon.tree()
    descriptors = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in tree)
    return {f"MB {when}": memory_of(tree) / 1e6, f"descriptors {when}": descriptors}


def edit(folder: Path, number: int) -> None:
    (folder / "spiders/edited.py").write_text(EDITED.format(edit=number))


def reload(port: int, folder: Path, page: str, number: int) -> None:
    """Edits a spider, calls it until the edit is served, and runs it as a job."""
    spider = {"project": folder.name, "spider": "edited"}
    edit(folder, number)
    deadline = time.monotonic() + PATIENCE
    while fetch_json(port, "/parse", {**spider, "url": page})["items"] != [{"edit": number}]:
        if time.monotonic() > deadline:
            raise BenchError(f"edit {number} of project {folder.name} was never served")
        time.sleep(0.02)
    job = fetch_json(port, f"/crawl?wait={PATIENCE}", {**spider, "start_urls": [page]})
    if job["state"] != "finished":
        raise BenchError(f"the job after edit {number} is {job['state']}: {job['error']}")


def ours(rig: Rig) -> Sample:
    home = scratch()
    folders = [shutil.copytree(rig.projects[OURS], home / name) for name in PROJECTS]
    for folder in folders:
        edit(folder, 0)
    flags = [f"--project={folder}" for folder in folders]
    page = rig.sites.url("shop") + product().path
    query = {"project": PROJECTS[0], "spider": "shop", "callback": "product", "url": page}
    path = f"/parse?{urlencode(query)}"
    figures: dict[str, float] = {}
    with rig.server(OURS, "shop", "serve", *flags, "--dir", home / "data") as (daemon, port):
        items = fetch_json(port, path)["items"]
        calls = 0
        for share, when in (EARLY, "early in calls"), (1, "after calls"):
            while calls < CALLS * share:
                calls += wrk(rig, f"http://{HOST}:{port}{path}", 16, 1).calls
            figures |= holdings(daemon, when)

        def largest_log(folder: Path, numbers: range) -> int:
            # The log is emptied now and then, so its size at one moment says little.
            sizes = []
            for number in numbers:
                reload(port, folder, page, number)
                sizes.append((home / "data/netweir.db-wal").stat().st_size)
            return max(sizes)

        edits = range(1, RELOADS // len(folders) + 1)
        early = int(len(edits) * EARLY)
        for numbers, when in (edits[:early], "early in reloads"), (edits[early:], "after reloads"):
            with ThreadPoolExecutor(len(folders)) as pool:
                sizes = pool.map(largest_log, folders, [numbers] * len(folders))
                figures[f"log MB {when}"] = max(sizes) / 1e6
            figures |= holdings(daemon, when)
    return Sample(figures, items)


WORKLOADS = [
    Workload(
        "endurance",
        f"{CALLS:,} realtime calls, then {RELOADS:,} reloads with a job after each",
        [Side(OURS.label, OURS, ours)],
        [
            Target(
                f"{figure} after {work}", OURS.label, "at most", 1.1, f"{figure} early in {work}"
            )
            for work, figures in [
                ("calls", ["MB", "descriptors"]),
                ("reloads", ["MB", "descriptors", "log MB"]),
            ]
            for figure in figures
        ],
        check,
        most_rounds=1,
    )
]
