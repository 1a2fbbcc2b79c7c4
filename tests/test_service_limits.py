"""Far past each of the service's limits, the refusal is quick and memory stays small."""

import resource
import socket
from contextlib import suppress

import pytest
from support.daemon import status
from support.project import wait_until

pytestmark = pytest.mark.timeout(40)

SPIDERS = """
    class Big(netweir.Spider):
        name = "big"
        allowed_domains = ["127.0.0.1"]
        settings = netweir.Settings(throttle=False, obey_robots=False)

        def parse(self, page):
            for _ in range(self.mib):
                yield {"text": "x" * (1 << 20)}
"""


@pytest.fixture
def daemon(serve):
    daemon = serve("--realtime-workers", "1", spiders=SPIDERS)
    daemon.get("/spiders").ok()
    return daemon


def peak_mb(*pids):
    return max(status(pid, "VmHWM") for pid in pids) / 1000


@pytest.mark.parametrize("path", ["/crawl", "/parse"])
def test_an_endless_body_is_cut_off_at_ten_mib(daemon, path):
    before, sent = peak_mb(daemon.process.pid), 0
    connection = daemon.send("POST", path, None, {"Transfer-Encoding": "chunked"})
    with suppress(ConnectionError):
        while sent < 500:
            connection.send(b"100000\r\n" + b" " * (1 << 20) + b"\r\n")
            sent += 1
    assert 10 <= sent < 100
    assert "10 MiB" in daemon.receive(connection).problem(413)
    assert peak_mb(daemon.process.pid) - before < 50


def test_a_reply_may_hold_64_mib_of_items_and_no_more(daemon, shop):
    assert "64 MiB" in daemon.parse("big", shop.url, args={"mib": 640}).problem(400)
    assert peak_mb(daemon.process.pid, *daemon.workers) < 400
    assert len(daemon.parse("big", shop.url, args={"mib": 63}).ok()["items"]) == 63


def test_calls_past_1024_are_refused_at_once(daemon):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as silent:
        path = f"/parse?url=http://127.0.0.1:{silent.getsockname()[1]}/"
        callers = [daemon.send("GET", path) for _ in range(1024)]
        wait_until(lambda: daemon.get(f"{path}&spider=none").status == 503)
        for _ in range(2048):
            assert "1024" in daemon.get(path).problem(503)
        assert peak_mb(daemon.process.pid, *daemon.workers) < 300
        for caller in callers:
            caller.close()
