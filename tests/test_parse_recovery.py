"""Realtime calls beside one that sticks or kills its worker."""

import re
import threading
import time
from pathlib import Path

import pytest
from support.daemon import is_alive
from support.project import wait_until

SPIDERS = """
    import asyncio, ctypes, os, resource, threading, time

    def crash():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)

    def hold_the_gil():
        ctypes.PyDLL(None).sleep(600)

    class Pages(netweir.Spider):
        name = "pages"
        allowed_domains = [SITE]
        settings = netweir.Settings(throttle=False, obey_robots=False, retries=0)

        def parse(self, page):
            return {"pid": os.getpid()}

        def loops(self, page):
            print("under way")
            while True:
                pass

        def sleeps(self, page):
            print("under way")
            time.sleep(600)

        def holds_the_gil(self, page):
            print("under way")
            hold_the_gil()

        async def sticks_in_a_task(self, page):
            async def inner():
                await asyncio.sleep(0.01)
                self.sleeps(page)

            await asyncio.gather(inner())

        def leaves_a_thread_with_the_gil(self, page):
            threading.Timer(0.1, self.holds_the_gil, [page]).start()

        def slow(self, page):
            print("under way")
            while not os.path.exists("go"):
                time.sleep(0.01)
            return self.parse(page)

        def crashes(self, page):
            crash()

        async def crashes_in_a_task(self, page):
            await asyncio.sleep(0.01)
            crash()

        async def crashes_in_a_thread(self, page):
            threading.Timer(0.1, crash).start()
            await asyncio.sleep(600)

        def complains(self, page):
            self.logger.info("all is well")
            self.logger.warning("no price for %s", self.password)
            raise ValueError(f"wrong {self.password}")
"""


@pytest.fixture
def daemon(serve, shop):
    daemon = serve("--realtime-workers", "1", spiders=SPIDERS)

    def begin(path, **options):
        return daemon.send("POST", "/parse", {"spider": "pages", "url": shop.url + path, **options})

    daemon.begin = begin
    daemon.worker = lambda: daemon.receive(begin("/plain")).ok()["items"][0]["pid"]
    return daemon


@pytest.fixture
def gate(shop):
    """`/held` is answered once this is set."""
    gate = threading.Event()
    shop["/held"] = lambda _: gate.wait() and "<p>"
    yield gate
    gate.set()


def bystanders(daemon, shop):
    """A GET and a POST, each sent to the site and waiting for it."""
    callers = [daemon.begin("/held"), daemon.begin("/held", method="POST")]
    wait_until(lambda: len(shop.visits_to("/held")) == 2)
    return callers


def posts(shop):
    return sum(visit.method == "POST" for visit in shop.visits)


@pytest.mark.parametrize("callback", ["loops", "sleeps", "holds_the_gil", "sticks_in_a_task"])
def test_a_call_that_sticks_gets_504_while_the_others_go_on(daemon, shop, gate, callback):
    stuck = daemon.worker()
    get, post = bystanders(daemon, shop)
    culprit = daemon.begin("/bad", callback=callback, timeout=4)
    wait_until(lambda: "under way" in daemon.output)
    gate.set()
    unsent = daemon.begin("/plain", method="POST")
    assert daemon.worker() != stuck
    assert daemon.receive(get).ok()["items"] and daemon.receive(unsent).ok()["items"]
    assert "other than GET" in daemon.receive(post).problem(503)
    assert is_alive(stuck)
    assert daemon.receive(culprit).problem(504)
    wait_until(lambda: not is_alive(stuck))
    assert (posts(shop), shop.paths.count("/bad")) == (2, 1)


def test_a_worker_whose_interpreter_a_stray_thread_holds_is_replaced(daemon):
    stuck = daemon.worker()
    daemon.receive(daemon.begin("/bad", callback="leaves_a_thread_with_the_gil")).ok()
    wait_until(lambda: "under way" in daemon.output)
    assert daemon.worker() != stuck
    wait_until(lambda: not is_alive(stuck))


def test_a_stuck_worker_goes_when_its_caller_leaves(daemon):
    stuck = daemon.worker()
    caller = daemon.begin("/bad", callback="sleeps", timeout=600)
    wait_until(lambda: "under way" in daemon.output)
    caller.close()
    wait_until(lambda: not is_alive(stuck))


def test_a_slow_callback_finishes_and_the_extra_worker_then_goes(daemon, shop, project):
    first = daemon.worker()
    slow = daemon.begin("/slow", callback="slow")
    wait_until(lambda: "under way" in daemon.output)
    assert daemon.worker() != first
    time.sleep(1.5)
    (project.root / "go").touch()
    assert daemon.receive(slow).ok()["items"] == [{"pid": first}]
    assert shop.paths.count("/slow") == 1
    wait_until(lambda: len(daemon.workers) == 1)


def test_extra_workers_are_bounded_and_waiting_calls_are_served_later(daemon, project):
    callers = [daemon.begin("/slow", callback="slow", timeout=50) for _ in range(24)]
    wait_until(lambda: daemon.output.count("under way") == 17)
    time.sleep(0.3)
    assert "came free" in daemon.receive(daemon.begin("/plain", timeout=1)).problem(503)
    assert len(daemon.workers) == 17
    (project.root / "go").touch()
    assert all(daemon.receive(caller).ok()["items"] for caller in callers)


def test_a_slow_import_is_made_once_for_all_the_calls_that_wait_for_it(serve, shop):
    daemon = serve("--realtime-workers", "1", spiders=SPIDERS + "\n    time.sleep(1)")
    callers = [daemon.send("GET", f"/parse?url={shop.url}/plain") for _ in range(8)]
    assert len({daemon.receive(caller).ok()["items"][0]["pid"] for caller in callers}) == 1


@pytest.mark.parametrize(
    ("callback", "deaths"), [("crashes", 1), ("crashes_in_a_task", 1), ("crashes_in_a_thread", 2)]
)
def test_a_call_that_segfaults_gets_503_and_the_others_go_on(daemon, shop, gate, callback, deaths):
    get, post = bystanders(daemon, shop)
    assert "SIGSEGV" in daemon.receive(daemon.begin("/bad", callback=callback)).problem(503)
    gate.set()
    assert daemon.receive(get).ok()["items"]
    assert "other than GET" in daemon.receive(post).problem(503)
    assert daemon.output.count("killed by SIGSEGV") == deaths and posts(shop) == 1


def test_a_calls_warnings_and_errors_reach_the_daemons_log_without_secrets(daemon):
    caller = daemon.begin("/plain", callback="complains", args={"password": "sesame"})
    daemon.receive(caller).problem(500)
    for wanted in ("no price for ***", "ValueError: wrong ***", "in complains"):
        assert wanted in daemon.output
    assert "sesame" not in daemon.output and "all is well" not in daemon.output


def test_an_idle_worker_sleeps(daemon):
    threads = Path(f"/proc/{daemon.worker()}/task")

    def wakings():
        statuses = "".join(status.read_text() for status in threads.glob("*/status"))
        return sum(map(int, re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", statuses, re.M)))

    time.sleep(0.5)
    before = wakings()
    time.sleep(1)
    assert wakings() - before <= 2
