"""Prints results as Markdown, which reads well in a terminal too."""

import math
import os
import platform
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import CHECKOUT
from .programs import Program, pin
from .sites import NGINX
from .workload import Result


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    head, *body = rows
    lines = [head, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def figures(result: Result) -> str:
    """Each side's medians. Where there are several rounds, ± is half their range."""
    names = list(dict.fromkeys(name for rounds in result.rounds.values() for name in rounds[0]))

    def cell(label: str, name: str) -> str:
        values = result.values(label, name)
        if not values:
            return ""
        median = result.median(label, name)
        spread = (max(values) - min(values)) / 2 / median if median else 0
        return number(median) + (f" ±{spread:.0%}" if spread >= 0.005 else "")

    rows = [[label, *(cell(label, name) for name in names)] for label in result.rounds]
    workload = result.workload
    heading = f"## {workload.title} (`{workload.name}`; items: {result.items:,})"
    return f"{heading}\n\n{table([['', *names], *rows])}\n"


def targets(results: Iterable[Result]) -> str:
    rows = [["workload", "figure", "against", "ratio or value", "target", "outcome"]]
    for result in results:
        workload = result.workload
        judged = (
            (target, side)
            for target in workload.targets
            for side in (workload.sides if target.each_side else workload.sides[:1])
        )
        for target, side in judged:
            name = workload.name + (f", {side.label}" if target.each_side else "")
            shown, outcome = "", "not measured"
            if target.against is None or target.against in result.rounds:
                ratio = result.median(side.label, target.figure)
                if target.against:
                    ratio /= result.median(target.against, target.their_figure or target.figure)
                shown, outcome = number(ratio), "met" if target.met_by(ratio) else "MISSED"
            bound = f"{target.relation} {target.bound:g}"
            rows.append([name, target.figure, target.against or "", shown, bound, outcome])
    return f"## Targets\n\n{table(rows)}\n"


def conditions(peers: Iterable[Program], netweir: Path | None, rounds: int) -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in cpuinfo if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    commit = first_line("git", "-C", CHECKOUT, "describe", "--always", "--dirty")
    rows = [
        ["Processor", f"{next(models, platform.machine())}, {len(os.sched_getaffinity(0))} cores"],
        ["Memory", f"{memory:.0f} GiB"],
        ["System", f"Linux {platform.release()}, Python {platform.python_version()}"],
        ["Ours", str(netweir) if netweir else f"the wheel of {commit}"],
        ["Peers", ", ".join(map(pin, peers)) or "none"],
        ["Sites", first_line(NGINX, "-v")],
        ["Load", first_line("wrk", "-v").partition(" [")[0]],
        ["Rounds", f"{rounds}; figures are medians, ± half the range"],
    ]
    return f"## Conditions\n\n{table([['', ''], *rows])}\n"


def first_line(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return (done.stdout + done.stderr).partition("\n")[0]
