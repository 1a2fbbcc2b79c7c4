"""The tests use what `cargo build` made: the binary, and the library as the `netweir` module."""

import functools
import os
import signal
import sys
import threading

import pytest
from support.build import MODULE_PATH, NETWEIR, link_module
from support.daemon import Daemon
from support.dashboard import chromium, visitor  # noqa: F401
from support.postgres import (  # noqa: F401
    database,
    own_postgres,
    postgres,
    pytest_addoption,
    pytest_collection_modifyitems,
)
from support.project import Project
from support.site import Site, links

link_module()
sys.path.insert(0, str(MODULE_PATH))
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
for name in list(os.environ):
    if name.lower().endswith("_proxy") or name.startswith(("NETWEIR_", "PG", "PYTHONUNBUFFERED")):
        del os.environ[name]


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other_site():
    """A second loopback port, which no spider names unless its test says so."""
    with Site() as site:
        yield site


@pytest.fixture
def project(tmp_path, site):
    return Project(tmp_path / "shop", site)


@pytest.fixture
def crawl(project):
    """Runs a spider from the command line; see `Project.crawl`."""
    return project.crawl


@pytest.fixture
def shop(site):
    """`site`, where `/page/N` links to the next, `/stall` never answers, and a path is a title."""
    over = threading.Event()

    def page(visit):
        folder, _, number = visit.path.rpartition("/")
        following = [int(number) + 1] if folder == "/page" else []
        return f"<h1>{visit.path}</h1>{links(*following)}"

    site["*"] = page
    site["/stall"] = lambda _: over.wait() and None
    yield site
    over.set()


@pytest.fixture
def serve(project, shop, tmp_path, database):  # noqa: F811
    """Starts a `Daemon` with these flags. Each keyword is a file of `project`, which it serves.

    It has a new database, unless `db` is the URL of one.
    """
    daemons = []

    def serve(*flags, env=None, program=(NETWEIR,), db=None, **files):
        for name, source in files.items():
            project.write(f"{name}.py", source)
        served = ["--project", project.root] if files else []
        folder = tmp_path / f"daemon-{len(daemons)}"
        db = db or database.fresh()
        daemons.append(Daemon(folder, *served, *flags, env=env, program=program, db=db))
        return daemons[-1]

    yield serve
    for daemon in daemons:
        daemon.stop(signal.SIGKILL)
        print(daemon.output)


@pytest.fixture
def cluster(serve, database):  # noqa: F811
    """As `serve`, but every daemon that it starts is a node on one PostgreSQL database."""
    return functools.partial(serve, db=database.fresh())
