"""One table of every feature through every interface. Its rows are in bench/corners."""

import sys
from itertools import chain

from .. import BenchError
from ..corners import MOST_GROWTH, MOST_SHARE, Row, commands, service
from ..programs import NETWEIR_04, OURS, SCRAPY, SCRAPYD, SCRAPYRT
from ..report import number, table
from ..rig import Rig
from ..workload import Sample, Side, Target, Workload

SLOWER = "slower than a peer"
GROWS = "grows faster than its input"
HEAD = ["interface", "row", "usual size", "tenth, ms", "usual", "ten times", "growth"]


def cells(row: Row) -> list[str]:
    share, peer = max(row.beside(), key=lambda pair: pair[0], default=(0, None))
    marks = [SLOWER] * (share > MOST_SHARE) + [GROWS] * (row.growth() > MOST_GROWTH)
    times = [number(seconds * 1000) for seconds in row.times()]
    return [
        row.interface,
        row.name.replace("|", "\\|"),
        f"{[0, *row.runs[OURS]][:3][-1]:,}",
        *[*times, "", "", ""][:3],
        f"{row.growth():.1f}",
        f"{share:.2f} of {peer.label}" if peer else "",
        "FAILED" if row.faults else ", ".join(marks),
    ]


def run(rig: Rig) -> Sample:
    lines, faults = [], []
    for row in chain(commands.python_rows(rig), commands.rows(rig), service.rows(rig)):
        lines.append(cells(row))
        faults += row.faults
        print(" ", *lines[-1], file=sys.stderr)
    print(f"## Corners\n\n{table([[*HEAD, 'beside the closest peer', ''], *lines])}\n")
    if faults:
        raise BenchError("\n".join(faults))
    marked = {mark: sum(mark in line[-1] for line in lines) for mark in (SLOWER, GROWS)}
    return Sample({"rows": len(lines), **marked}, [])


WORKLOADS = [
    Workload(
        "corners",
        "Rows that are marked",
        [Side(OURS.label, OURS, run)],
        [Target(mark, None, "at most", 0) for mark in (SLOWER, GROWS)],
        check=lambda _: None,
        most_rounds=1,
        peers=[NETWEIR_04, SCRAPY, SCRAPYD, SCRAPYRT],
    )
]
