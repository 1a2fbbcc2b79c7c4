"""The rows of the command line, and of the Python package."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from .. import SOURCE
from ..process import Process
from ..programs import NETWEIR_04, OURS, SCRAPY, Program
from ..rig import Rig, scratch
from . import PATIENCE, PATTERN, SCALES, Row, Run, inputs
from .inputs import Files

LIBRARY = SOURCE / "projects/corners/library.py"

CRAWL = {
    OURS: "crawl {} -O",
    NETWEIR_04: "crawl spiders/corners.py --quiet --spider {} -o",
    SCRAPY: "crawl {} -O",
}
#: What each program is told beyond its spider. One that is not named lacks the feature.
Flags = Mapping[Program, str]
ALL: Flags = dict.fromkeys(CRAWL, "")
NATIVE: Flags = {OURS: "", NETWEIR_04: ""}
NOT_04: Flags = {OURS: "", SCRAPY: ""}
ALONE: Flags = {OURS: ""}
LEARN = "learn {site}/listing.html --records 'name=Lamp 1' price=1.50 -s obey_robots=False"


def setting(ours: str, scrapy: str | None = None) -> Flags:
    return dict.fromkeys(NATIVE, f"-s {ours}") | ({SCRAPY: f"-s {scrapy}"} if scrapy else {})


CACHED = setting("cache=kept", "HTTPCACHE_ENABLED=1")
#: These time a second run in the same folder.
WARM = {"Pages from a cache"}

# The spider, the usual size, the programs, and the output's format.
CRAWLS: dict[str, tuple[str, int, Flags, str]] = {
    "Start URLs": ("starts", 500, ALL, "jsonl"),
    "Priorities": ("priorities", 500, ALL, "jsonl"),
    "Repeated requests": ("repeats", 5000, ALL, "jsonl"),
    "Lambdas as callbacks": ("lambdas", 500, ALL, "jsonl"),
    "Async callbacks": ("async", 500, ALL, "jsonl"),
    "Callbacks that raise": ("raises", 500, ALL, "jsonl"),
    "Cookies": ("cookies", 300, ALL, "jsonl"),
    "Hosts": ("hosts", 300, NOT_04, "jsonl"),
    "`allowed_domains`": ("domains", 10_000, ALL, "jsonl"),
    "Rules": ("rules", 100, NATIVE, "jsonl"),
    "`sitemap_rules`": ("mapped", 100, ALONE, "jsonl"),
    "Lines of robots.txt": (
        "robots",
        2000,
        setting("obey_robots=True", "ROBOTSTXT_OBEY=1"),
        "jsonl",
    ),
    "Size of `meta`": ("meta", 10_000, ALL, "jsonl"),
    "Timed requests": ("timed", 500, ALONE, "jsonl"),
    "URLs with a rate": ("rated", 500, ALONE, "jsonl"),
    "Redirects": ("redirected", 300, ALL, "jsonl"),
    "Pages through a middleware": ("hooked", 500, ALL, "jsonl"),
    "Columns of a CSV feed": ("columns", 3000, ALL, "jsonl"),
    "Size of an XML feed's node": ("nodes", 3000, ALL, "jsonl"),
    "Log lines": ("log", 3000, NOT_04, "jsonl"),
    "Items through pipelines": ("piped", 5000, ALL, "jsonl"),
    "Pages after a login": ("member", 500, ALONE, "jsonl"),
    "Pages into a cache": ("pages", 300, CACHED, "jsonl"),
    "Pages from a cache": ("pages", 300, CACHED, "jsonl"),
    "Pages into a WARC file": ("pages", 300, setting("warc=all.warc.gz"), "jsonl"),
    "Pages into a HAR file": ("pages", 300, setting("har=all.har"), "jsonl"),
    "Pages with a checkpoint": ("pages", 500, setting("checkpoint=kept", "JOBDIR=kept"), "jsonl"),
    **{
        f"{what} as {kind}": (spider, usual, NATIVE if kind == "parquet" else ALL, kind)
        for what, spider, usual in [
            ("Items", "items", 10_000),
            ("Fields of an item", "wide", 1000),
            ("KB of an item", "huge", 1000),
        ]
        for kind in ("jsonl", "json", "csv", "xml", "parquet")
        if spider == "items" or kind != "json"
    },
}

# The command, the usual size, the programs, and the project of a size.
COMMANDS: dict[str, tuple[str, int, Flags, Callable[[int], Files]]] = {
    "`list`: files": ("list", 100, ALL, inputs.spider_files),
    "`list`: spiders in a file": ("list", 200, ALL, inputs.spiders_in_a_file),
    "`crawl`: files": (
        "crawl starts",
        100,
        NOT_04,
        lambda n: {**inputs.spiders(), **inputs.spider_files(n)},
    ),
    "`check`: contracts": ("check", 100, NOT_04, inputs.contracts),
    "`fetch`: rows": ("fetch {site}/listing.html", 2000, NOT_04, inputs.one_spider),
    "`parse`: items": ("parse {site}/page.html --spider items", 1000, NOT_04, inputs.spiders),
    "`learn`: records": (LEARN, 500, ALONE, inputs.one_spider),
    "`import-portia`: records": ("import-portia portia", 200, ALONE, inputs.portia),
    "`import-portia`: spiders": ("import-portia portia", 10, ALONE, partial(inputs.portia, 5)),
}


def run(
    rig: Rig,
    program: Program,
    line: str,
    files: Callable[[int], Files],
    spider: str,
    size: int,
    is_warm: bool = False,
) -> Run:
    """The answer is the number of items, for a command that writes them as JSON Lines."""
    site = rig.sites.url("corners")
    inputs.stock(site, size if spider in ("robots", "columns", "nodes", "") else 1)
    root = inputs.folder("command", inputs.for_program(program, files(size), site))
    env = {"BENCH_SITE": site, "BENCH_SPIDER": spider, "BENCH_SIZE": str(size)}
    command: list[str | Path] = [rig.commands[program], *shlex.split(line.format(site=site))]
    for _ in range(1 + is_warm):
        for file in root.glob("items.*"):
            file.unlink()
        with Process("corners", command, root, env) as process:
            seconds = process.wait().cpu
    written = {file.suffix: file.read_bytes() for file in root.glob("items.*")}
    if spider and not any(written.values()):
        raise process.failure("wrote no items")
    return seconds, written.get(".jsonl", b"").count(b"\n")


def rows(rig: Rig) -> Iterator[Row]:
    for name, (spider, usual, flags, kind) in CRAWLS.items():
        if (row := Row("Command", name)).is_wanted():
            for program in filter(rig.commands.__contains__, flags):
                line = f"{CRAWL[program].format(spider)} items.{kind} {flags[program]}"
                crawl = partial(
                    run, rig, program, line, inputs.spiders, spider, is_warm=name in WARM
                )
                row.measure(program, usual, crawl)
            yield row
    for name, (line, usual, flags, files) in COMMANDS.items():
        if (row := Row("Command", name)).is_wanted():
            for program in filter(rig.commands.__contains__, flags):
                row.measure(program, usual, partial(run, rig, program, line, files, ""))
            yield row


def python_rows(rig: Rig) -> Iterator[Row]:
    found: dict[str, Row] = {}
    code = f"import runpy; _ = runpy.run_path({str(LIBRARY)!r}, run_name='__main__')"
    for program in filter(rig.commands.__contains__, ALL):
        asked = {"pattern": PATTERN, "scales": SCALES, "patience": PATIENCE}
        command: list[str | Path] = [rig.commands[program], "shell", "-c", code]
        if program != OURS:
            asked |= {"scales": SCALES[1:], "patience": 0.012}
            command = [rig.commands[program].with_name("python"), "-c", code]
        folder = inputs.write(scratch(), {"asked.json": json.dumps(asked)})
        with Process("corners", command, folder, {"BENCH_TOOL": program.label}) as process:
            process.wait()
        for name, runs in json.loads((folder / "answers.json").read_text()).items():
            row = found.setdefault(name, Row("Python", name))
            row.runs[program] = {int(size): tuple(run) for size, run in runs.items()}
    yield from found.values()
