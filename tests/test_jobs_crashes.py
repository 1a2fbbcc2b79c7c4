"""What becomes of jobs, and of processes, when something is killed."""

import os
import signal

import pytest
from support.chain import PAGES, chain, under_way
from support.daemon import children, descendants, is_alive
from support.project import wait_until

SPIDERS = f"""
    import ctypes, os, resource, subprocess
    {chain()}
    class Crashes(Chain):
        name = "crashes"

        def parse(self, page):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            print("last words", self.api_key, end="")
            ctypes.string_at(0)

    class Stuck(Chain):
        name = "stuck"

        def parse(self, page):
            subprocess.Popen(["sleep", "600"])
            print("spinning")
            sum(range(10**15))  # Never lets go of the GIL.
"""


@pytest.fixture
def daemon(serve):
    return serve(spiders=SPIDERS)


def assert_whole(daemon, job_id, attempts):
    job = daemon.wait(job_id)
    assert (job["state"], job["attempts"], job["stats"]["items"]) == ("finished", attempts, PAGES)
    assert daemon.items(job_id) == [{"n": n} for n in range(PAGES)]
    assert "resumed" in daemon.log(job_id)


def spinning(daemon):
    job_id = daemon.submit("stuck")
    wait_until(lambda: "spinning" in daemon.log(job_id))
    return job_id


def test_a_job_whose_worker_is_killed_goes_on_from_its_journal(daemon, shop):
    job_id = under_way(daemon)
    (worker,) = daemon.workers
    os.kill(worker, signal.SIGKILL)
    assert_whole(daemon, job_id, attempts=2)
    assert "the worker was killed by SIGKILL" in daemon.log(job_id)
    assert shop.paths.count("/page/0") == 1


def test_a_job_whose_template_is_killed_goes_on(daemon):
    job_id = under_way(daemon)
    (template,), (worker,) = children(daemon.process.pid), daemon.workers
    os.kill(template, signal.SIGKILL)
    assert_whole(daemon, job_id, attempts=2)
    assert not is_alive(worker)


def test_accepted_jobs_go_on_after_the_daemon_is_killed(serve):
    daemon = serve("--max-jobs", "1", spiders=SPIDERS)
    running = under_way(daemon)
    pending = daemon.submit("chain", settings={"max_items": 1})
    daemon.stop(signal.SIGKILL)
    daemon.start()
    assert_whole(daemon, running, attempts=2)
    assert daemon.wait(pending)["state"] == "finished"


@pytest.mark.parametrize(("how", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_clean_stop_suspends_jobs_and_is_no_attempt(daemon, how, status):
    job_id = under_way(daemon)
    waiting = daemon.send("GET", f"/jobs/{job_id}?wait=50")
    daemon.get("/healthz").ok()
    assert daemon.stop(how) == status
    assert daemon.receive(waiting).ok()["finished_at"] is None
    daemon.start()
    assert_whole(daemon, job_id, attempts=1)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_no_process_outlives_the_daemon_even_with_the_gil_held(daemon, how):
    spinning(daemon)
    family = descendants(daemon.process.pid)
    assert len(family) == 3
    daemon.stop(how)
    wait_until(lambda: not any(map(is_alive, family)), seconds=5)


def test_a_job_that_keeps_crashing_fails_with_its_last_words_in_the_log(daemon):
    job = daemon.crawl("crashes", args={"api_key": "sesame"})
    assert (job["state"], job["attempts"]) == ("failed", 3)
    assert "no page was fetched" in job["error"] and "SIGSEGV" in job["error"]
    log = daemon.log(job["id"])
    assert log.count("last words ***") == 2 and "sesame" not in log
    assert "in parse" in log


@pytest.mark.sqlite_only
def test_a_job_whose_spider_has_gone_fails_and_keeps_its_items(daemon, tmp_path):
    job_id = under_way(daemon)
    daemon.stop()
    (tmp_path / "shop/spiders/spiders.py").unlink()
    daemon.start()
    job = daemon.wait(job_id)
    assert (job["state"], job["finish_reason"]) == ("failed", "not_started")
    assert '"chain"' in job["error"]
    assert len(daemon.items(job_id)) == job["stats"]["items"] > 0
