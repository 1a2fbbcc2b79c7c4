"""A spider whose job is shared among workers, and a site that waits for them to join."""

import textwrap
import threading
import time

from support.project import wait_until

SPIDER = """
import ctypes, os, pathlib, signal, time

def mark(name):
    pathlib.Path(name).touch()

def note(file, text):
    with open(file, "a") as lines:
        print(text, file=lines)

class Base(netweir.Spider):
    settings = netweir.Settings(throttle=False, obey_robots=False, per_domain=4, workers=2)
    count = 120
    is_lead = property(lambda self: pathlib.Path(f"lead-{os.getpid()}").exists())

    def start(self):
        mark(f"lead-{os.getpid()}")
        note("starts", os.getpid())
        return (netweir.Request(f"{SITE}/n/{n}") for n in range(self.count))

    def item(self, page, **fields):
        mark(f"worker-{os.getpid()}")
        return {"path": page.url.removeprefix(SITE), "pid": os.getpid(), **fields}

    def parse(self, page):
        yield self.item(page)
"""


def spider(body=""):
    """The source of the spider `crew`, with this in its class."""
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return f"{SPIDER}\nclass Crew(Base):\n    name = 'crew'\n{body}\n"


class Yard:
    """Its pages are slow until `wanted` workers have each read one and `open` is set."""

    def __init__(self, site, project):
        self.root, self.wanted, self.open = project.root, 2, threading.Event()
        self.open.set()
        site["*"] = self.page

    def page(self, visit):
        self.linger()
        return f"<h1>{visit.path}</h1>"

    def linger(self):
        if not self.open.is_set() or len(self.pids()) < self.wanted:
            time.sleep(0.4)

    def pids(self, kind="worker"):
        return {int(file.name.split("-")[1]) for file in self.root.glob(f"{kind}-*")}

    def hands(self, count=1):
        """The pids of the further workers, once so many have read a page."""
        wait_until(lambda: len(self.pids() - self.pids("lead")) >= count)
        return self.pids() - self.pids("lead")

    def lines(self, name):
        return (self.root / name).read_text().splitlines()


def finished(daemon, job_id, count=120):
    """The items, once the job has finished with each page's exactly once."""
    job = daemon.wait(job_id)
    assert (job["state"], job["error"]) == ("finished", None), daemon.log(job_id)
    items = daemon.items(job_id)
    assert sorted(item["path"] for item in items) == sorted(f"/n/{n}" for n in range(count))
    assert job["stats"]["items"] == count and job["workers"] == []
    return items


def pids(items):
    return {item["pid"] for item in items}
