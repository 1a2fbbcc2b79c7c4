"""A folder of spiders, and the `netweir` command run in it."""

import json
import os
import subprocess
import textwrap
import time
from dataclasses import dataclass

from support.build import NETWEIR


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str

    @property
    def items(self):
        return [json.loads(line) for line in self.stdout.split("\n") if line]

    def values(self, field):
        """The field of every item, sorted."""
        return sorted(item[field] for item in self.items)


class Project:
    def __init__(self, root, site):
        self.root = root
        self.site = site
        (root / "spiders").mkdir(parents=True)

    def write(self, name, source):
        """Writes `spiders/NAME`, below a first line that imports netweir and sets SITE."""
        file = self.root / "spiders" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"import netweir; SITE = {self.site.url!r}\n{textwrap.dedent(source)}")
        return file

    def start(self, *args, env=None, under=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.root} | options
        command = [*under, NETWEIR, *map(str, args)]
        return subprocess.Popen(command, text=True, env=os.environ | (env or {}), **options)

    def run(self, *args, **options):
        with self.start(*args, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=100)
            finally:
                process.kill()
        return Ran(process.returncode, stdout, stderr)

    def crawl(self, source, *args, status=0, env=None, **settings):
        """Runs the spider in `source` and checks the exit status. Other keywords are settings.

        Throttling is off unless a keyword turns it on.
        """
        settings = {"throttle": False} | settings
        flags = [part for name, value in settings.items() for part in ("-s", f"{name}={value}")]
        ran = self.run("crawl", self.write("spider.py", source), *flags, *args, env=env)
        assert ran.status == status, ran.stderr
        return ran


def wait_until(condition, seconds=30):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return value
