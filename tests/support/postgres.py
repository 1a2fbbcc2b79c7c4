"""The two databases. A test that needs the `database` fixture, as `serve` does, runs on each."""

import pytest

from bench.postgres import Server

NAMES = ("sqlite", "postgres")
#: Nothing here outlives the machine, so nothing need wait for a disk, or for a slow hash.
HASTY = {"auth": "md5", "fsync": "off", "full_page_writes": "off", "shared_buffers": "32MB"}


class Database:
    """The kind that a test runs on."""

    def __init__(self, server):
        self.server, self.urls = server, []
        self.is_postgres = server is not None

    def fresh(self):
        """An empty one, for the `db` of a `Daemon`."""
        if self.server:
            self.urls.append(self.server.fresh())
            return self.urls[-1]
        return None


@pytest.fixture(scope="session")
def postgres():
    """The server that all the tests of this process share."""
    with Server(**HASTY) as server:
        yield server


@pytest.fixture
def own_postgres():
    """A server that the test may `stop`, `start` and `restart`."""
    with Server(**HASTY) as server:
        yield server


@pytest.fixture(scope="module", params=NAMES)
def database(request):
    kind = Database(request.getfixturevalue("postgres") if request.param == "postgres" else None)
    yield kind
    for url in kind.urls:
        kind.server.drop(url)


def pytest_addoption(parser):
    parser.addoption("--database", choices=NAMES, help="run the daemon's tests on this one alone")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        name = getattr(item, "callspec", None) and item.callspec.params.get("database")
        is_shared = "cluster" in item.fixturenames or "own_postgres" in item.fixturenames
        only = [one for one in NAMES if item.get_closest_marker(f"{one}_only")]
        only += ["postgres"] * is_shared
        return not name or (name in (only or NAMES) and config.option.database in (None, name))

    items[:] = filter(is_wanted, items)
