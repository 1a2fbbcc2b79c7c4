"""The short commands, in a project of five spiders that keep every program's default settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import BenchError, shop
from ..process import Process
from ..programs import NETWEIR_04, OURS, SCRAPY, Program
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload

WALL = "wall ms"
SPIDERS = [f"shop{number}" for number in range(5)]
#: All on the first spider, each with a page of its own.
CONTRACTS = 50

SPIDER = """\
import {package}


class Shop({package}.Spider):
    name = "{name}"
"""

CALLBACK = '''
    def product_{number}(self, page):
        """
        @url {url}
        @scrapes name price
        """
        return {{"name": page.css("h1::text").get(), "price": page.css(".price::text").get()}}
'''


def write_project(program: Program, site: str) -> Path:
    root = scratch()
    (root / "spiders").mkdir()
    if program == SCRAPY:
        (root / "scrapy.cfg").write_text("[settings]\ndefault = settings\n")
        (root / "settings.py").write_text('SPIDER_MODULES = ["spiders"]\n')
        (root / "spiders/__init__.py").touch()
    sources = {name: SPIDER.format(package=program.command, name=name) for name in SPIDERS}
    for product in shop.catalogue()[:CONTRACTS]:
        sources[SPIDERS[0]] += CALLBACK.format(number=product.number, url=site + product.path)
    for name, source in sources.items():
        (root / f"spiders/{name}.py").write_text(source)
    return root


@dataclass(frozen=True)
class Command:
    name: str
    title: str
    read: Callable[[str], Items]  # what the output says, in a form that all programs share
    expected: Items
    targets: list[Target]

    def run(self, program: Program, rig: Rig) -> Sample:
        project = write_project(program, rig.sites.url("shop"))
        served = rig.sites.requests()
        log = f"{rig.projects[program].name}-{self.name}"
        with Process(log, [rig.commands[program], self.name], project) as process:
            usage = process.wait()
        figures = {WALL: usage.wall * 1000, "CPU ms": usage.cpu * 1000}
        figures["requests"] = rig.sites.requests() - served
        return Sample(figures, self.read(process.log.read_text()))

    def check(self, items: Items) -> None:
        if items != self.expected:
            raise BenchError(f"printed {items}, not {self.expected}")

    def workload(self) -> Workload:
        programs = [OURS, NETWEIR_04, SCRAPY]
        sides = [Side(each.label, each, partial(self.run, each)) for each in programs]
        return Workload(self.name, self.title, sides, self.targets, self.check)


def found(pattern: str, output: str) -> Items:
    return [{"printed": text} for text in re.findall(pattern, output, re.MULTILINE)]


AT_ONCE = [Target(WALL, None, "at most", 100)]

COMMANDS = [
    Command(
        "list",
        "Listing five spiders",
        partial(found, r"^shop\d$"),
        [{"printed": name} for name in SPIDERS],
        AT_ONCE,
    ),
    Command(
        "version",
        "Printing the version",
        lambda output: [{"has a version": bool(re.search(r"\d+\.\d+", output))}],
        [{"has a version": True}],
        AT_ONCE,
    ),
    Command(
        "check",
        f"Checking {CONTRACTS} contracts",
        partial(found, r"^(Ran \d+|OK$)"),
        [{"printed": f"Ran {CONTRACTS}"}, {"printed": "OK"}],
        [Target(WALL, peer.label, "at most", 0.5) for peer in (NETWEIR_04, SCRAPY)],
    ),
]

WORKLOADS = [command.workload() for command in COMMANDS]
