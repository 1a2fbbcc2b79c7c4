"""A million items from one page, into a file of each format."""

import csv
import json
import subprocess
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from .. import CHECKOUT, BenchError
from ..programs import OURS, SCRAPY, Program
from ..rig import Rig, scratch
from ..workload import Items, Sample, Side, Target, Workload
from .crawls import COMMANDS, CPU, MEMORY

COUNT = 1_000_000
TENTH = "a tenth of the items"

# The harness has no packages, and the tests' environment has pyarrow.
TOOLS = CHECKOUT / ".venv/bin/python"
AS_LINES = """
import json, sys, pyarrow.parquet
for batch in pyarrow.parquet.ParquetFile(sys.argv[1]).iter_batches():
    print(*map(json.dumps, batch.to_pylist()), sep="\\n")
"""


def read(file: Path) -> Iterator[Mapping[str, Any]]:
    if file.suffix == ".parquet":
        with subprocess.Popen([TOOLS, "-c", AS_LINES, file], stdout=subprocess.PIPE) as reader:
            yield from map(json.loads, reader.stdout or [])
        return
    with file.open(encoding="utf-8", newline="") as text:
        if file.suffix == ".csv":
            yield from csv.DictReader(text)
        elif file.suffix == ".xml":
            for _, element in ElementTree.iterparse(text):
                if element.tag == "item":
                    yield {field.tag: field.text for field in element}
                    element.clear()
        else:
            yield from json.load(text) if file.suffix == ".json" else map(json.loads, text)


def export(program: Program, extension: str, count: int, rig: Rig) -> Sample:
    """Every item is checked here, so the sample need not hold them all."""
    output = scratch() / f"items.{extension}"
    *command, flag = COMMANDS[program].format(spider="many").split()
    with rig.start(program, "shop", *command, "-a", f"count={count}", flag, output) as process:
        usage = process.wait()
    seen = bytearray(count)
    for item in read(output):
        n = int(item["n"])
        if (item["name"], float(item["price"])) != (f'Lamp "{n}", brass & glass', n / 4):
            raise BenchError(f"gave a wrong item: {item}")
        seen[n] += 1
    figures = {"items": count, CPU: usage.cpu, "wall s": usage.wall, MEMORY: usage.memory / 1e6}
    return Sample(figures, [{"missing or repeated": count - seen.count(1)}])


def check(summary: Items) -> None:
    if wrong := summary[0]["missing or repeated"]:
        raise BenchError(f"left out or repeated {wrong} items")


WORKLOADS = [
    Workload(
        f"export-{extension}",
        f"A million items into a .{extension} file",
        [
            Side(OURS.label, OURS, partial(export, OURS, extension, COUNT)),
            Side(TENTH, OURS, partial(export, OURS, extension, COUNT // 10)),
            Side(SCRAPY.label, SCRAPY, partial(export, SCRAPY, extension, COUNT)),
        ],
        [Target(MEMORY, TENTH, "at most", 1.25), Target(CPU, SCRAPY.label, "at most", 0.5)],
        check,
    )
    for extension in ("jsonl", "json", "csv", "xml")
] + [
    Workload(
        "export-parquet",
        "A million items into a .parquet file, which Scrapy cannot write",
        [
            Side(OURS.label, OURS, partial(export, OURS, "parquet", COUNT)),
            Side(TENTH, OURS, partial(export, OURS, "parquet", COUNT // 10)),
        ],
        [Target(MEMORY, TENTH, "at most", 1.25)],
        check,
    )
]
