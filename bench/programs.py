"""Installs Netweir and its peers, each in a virtual environment of its own, on one Python."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import CHECKOUT, SOURCE, WORK, BenchError

REQUIREMENTS = SOURCE / "requirements"


@dataclass(frozen=True)
class Program:
    label: str
    command: str
    project: str  # the folder of bench/projects that holds its spiders
    requirements: str | None = None  # a file of bench/requirements; ours comes from the checkout
    cannot_load: tuple[str, ...] = ()  # the files of that folder that use what it lacks


OURS = Program("ours", "netweir", "native")
# A separate program of the same name, under the AGPL. It is run and never read.
NETWEIR_04 = Program(
    "netweir 0.4",
    "netweir",
    "native",
    "netweir-0.4.txt",
    ("paced.py", "shop_patterns.py", "shop_samples.py", "rendered.py"),
)
SCRAPY = Program("Scrapy", "scrapy", "on_scrapy", "scrapy.txt")
SCRAPYD = Program("Scrapyd", "scrapyd", "on_scrapy", "scrapyd.txt")
SCRAPYRT = Program("ScrapyRT", "scrapyrt", "on_scrapy", "scrapyrt.txt")


def install(program: Program) -> Path:
    """Brings a program's environment up to date, and gives its command."""
    print(f"installing {program.label}", file=sys.stderr)
    home = WORK / "venvs" / Path(program.requirements or "ours").stem
    stamp = home / "python.txt"
    if not stamp.exists() or stamp.read_text() != sys.version:
        run(sys.executable, "-m", "venv", "--clear", home)
        stamp.write_text(sys.version)
    pip: list[str | Path] = [home / "bin/python", "-m", "pip", "--disable-pip-version-check"]
    if program.requirements:
        run(*pip, "install", "--quiet", "-r", REQUIREMENTS / program.requirements)
    else:
        run(*pip, "install", "--quiet", "--force-reinstall", CHECKOUT)
    return home / "bin" / program.command


@cache
def with_scrapy() -> dict[str, str]:
    """The variables under which Netweir finds the same Scrapy as its peers use."""
    home = install(SCRAPY).parents[1]
    return {"PYTHONPATH": str(next(home.glob("lib/python3*/site-packages")))}


def pin(program: Program) -> str:
    """A peer's own line in its requirements."""
    lines = (REQUIREMENTS / str(program.requirements)).read_text().splitlines()
    names = (program.command, program.label)
    return next(line for line in lines if line.lower().partition("==")[0] in names)


def copy_project(program: Program) -> Path:
    """A copy of a program's spiders, so that what it writes beside them stays out of bench/."""
    copy = WORK / "projects" / program.label.replace(" ", "-").lower()
    shutil.rmtree(copy, ignore_errors=True)
    left_out = shutil.ignore_patterns(*program.cannot_load)
    shutil.copytree(SOURCE / "projects" / program.project, copy, ignore=left_out)
    return copy


def run(*command: str | Path) -> None:
    if subprocess.run(command, check=False).returncode != 0:
        raise BenchError(f"`{' '.join(map(str, command))}` failed")
