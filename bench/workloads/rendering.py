"""Pages that a script draws, in the Chromium on PATH, four at a time."""

import os
import statistics
import time
from functools import partial

from .. import BenchError
from ..process import memory_of
from ..programs import OURS, Program
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload, json_lines

PLAYWRIGHT = Program("scrapy-playwright", "scrapy", "on_playwright", "scrapy-playwright.txt")
PAGES = int(os.environ.get("BENCH_RENDERED", "200"))
MANY = 5 * PAGES
SPEED = "pages a second"
GROWTH = "memory, second half over first"


def speed(program: Program, rig: Rig) -> Sample:
    """Starting the browser is counted."""
    output = scratch() / "items.jsonl"
    arguments = ["crawl", "rendered", "-a", f"count={PAGES}", "-O", str(output)]
    with rig.start(program, "app", *arguments) as process:
        wall = process.wait().wall
    return Sample({SPEED: PAGES / wall}, json_lines(output.read_bytes()))


def memory(rig: Rig) -> Sample:
    output = scratch() / "items.jsonl"
    output.touch()
    halves: list[list[float]] = [[], []]
    arguments = ["crawl", "rendered", "-a", f"count={MANY}", "-o", str(output)]
    with rig.start(OURS, "app", *arguments) as process:

        def has_reached(count: int) -> bool:
            time.sleep(0.2)
            used, done = memory_of(process.tree()), output.read_bytes().count(b"\n")
            if MANY // 10 <= done < MANY:
                halves[done > MANY // 2].append(used / 1e6)
            return done >= count

        for tenth in range(1, 11):
            process.wait_until(partial(has_reached, MANY * tenth // 10))
    first, second = map(statistics.mean, halves)
    figures = {"mean MB, first half": first, "mean MB, second half": second, GROWTH: second / first}
    return Sample(figures, json_lines(output.read_bytes()))


def check(count: int, items: Items) -> None:
    if {(item["name"], item["reviews"]) for item in items} != {
        (f"Lamp {n}", 50) for n in range(count)
    }:
        raise BenchError("some pages were read before their script had drawn them")


WORKLOADS = [
    Workload(
        "rendered",
        f"{PAGES} rendered pages",
        [Side(program.label, program, partial(speed, program)) for program in (OURS, PLAYWRIGHT)],
        [Target(SPEED, PLAYWRIGHT.label, "at least", 1.5)],
        partial(check, PAGES),
    ),
    Workload(
        "rendered-memory",
        f"Memory over {MANY:,} rendered pages, the browser's included",
        [Side("ours", OURS, memory)],
        [Target(GROWTH, None, "at most", 1.15)],
        partial(check, MANY),
        most_rounds=1,
    ),
]
