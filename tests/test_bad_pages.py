"""A page that crashes, hangs or eats its worker costs that page alone."""

import pytest
from support.site import links

PAGES = [f"/{number}" for number in range(30)]
HARMS = {
    "segfault": ("ctypes.string_at(0)", "was killed by SIGSEGV"),
    "exit": ("os._exit(0)", "exited with status 0"),
    "kill": ("os.kill(os.getpid(), 9)", "was killed by SIGKILL"),
    "loop": ("while True: pass", "callback_timeout"),
    "held lock": ("ctypes.PyDLL(None).sleep(600)", "callback_timeout"),
    "memory": ("[(b'x' * 10**7, time.sleep(0.01)) for _ in range(200)]", "max_memory"),
}


def spider(harm, prefix="", bad='["/7"]', more=""):
    # On a busy machine, filling the memory can take longer than a second.
    timeout = 60 if harm == HARMS["memory"][0] else 1
    return f"""
        import asyncio, ctypes, os, time

        class Fragile(netweir.Spider):
            start_urls = [SITE + "/"]
            settings = netweir.Settings(throttle=False, callback_timeout={timeout}, max_memory=300)
            {prefix}def parse(self, page):
                path = page.url.removeprefix(SITE)
                {"await asyncio.sleep(0.02)" if prefix else ""}
                if path in {bad}:
                    {harm}
                yield {{"path": path}}
                for request in page.follow_all(css="a"):
                    yield request
            {more}
    """


@pytest.fixture
def run(site, serve):
    site["/"] = links(*PAGES)
    site["*"] = "page"

    def run(source):
        daemon = serve(fragile=source)
        job = daemon.crawl("Fragile")
        return job, sorted(item["path"] for item in daemon.items(job["id"]))

    return run


def all_but(*bad):
    return sorted({"/", *PAGES} - set(bad))


@pytest.mark.parametrize("harm", HARMS)
def test_a_job_skips_the_page_and_keeps_every_other_item(run, site, harm):
    code, cause = HARMS[harm]
    job, paths = run(spider(code))
    assert (job["state"], paths) == ("finished", all_but("/7"))
    assert job["attempts"] == (5 if harm == "kill" else 3)
    error = job["stats"]["error_kinds"]["crash"]
    assert (error["count"], error["example"]["url"]) == (1, site.url + "/7")
    assert cause in error["example"]["message"]
    if harm not in ("exit", "kill"):
        assert 'fragile.py", line' in error["example"]["traceback"]


def test_a_crash_report_is_kept_however_long_the_worker_takes_to_die(run):
    # Dumping core takes long enough for the report's lines to be stored before the death is seen.
    report = (
        "os.write(2, b'Fatal Python error: slow\\n'); __import__('faulthandler').dump_traceback()"
    )
    job, _ = run(spider(f"{report}; time.sleep(0.6); os._exit(1)"))
    traceback = job["stats"]["error_kinds"]["crash"]["example"]["traceback"]
    assert traceback.startswith("Fatal Python error: slow\n")
    assert 'fragile.py", line' in traceback


def test_async_callbacks_beside_the_bad_ones_are_not_blamed(run):
    bad = ["/3", "/7", "/11", "/20"]
    job, paths = run(spider("ctypes.string_at(0)", "async ", bad))
    assert (job["state"], job["stats"]["errors"], paths) == ("finished", 4, all_but(*bad))


def test_a_coroutine_that_waits_for_ever_is_cancelled(run):
    job, paths = run(spider("await asyncio.sleep(600)", "async "))
    assert (job["state"], job["attempts"], paths) == ("finished", 1, all_but("/7"))
    assert "callback_timeout" in job["stats"]["error_kinds"]["TimeoutError"]["example"]["message"]


def test_a_slow_callback_that_keeps_giving_outputs_is_left_alone(run):
    job, paths = run(spider("for _ in range(8): yield time.sleep(0.4) or page.follow(f'/{_}')"))
    assert (job["attempts"], job["stats"]["errors"], paths) == (1, 0, all_but())


def test_a_middleware_that_crashes_on_one_request_costs_that_request(run):
    crashes = "lambda self, request: request.url.endswith('/7') and ctypes.string_at(0) or None"
    more = f"middlewares = [type('Crashes', (), {{'process_request': {crashes}}})]"
    job, paths = run(spider("pass", more=more))
    assert (job["state"], paths) == ("finished", all_but("/7"))


@pytest.mark.parametrize(("method", "kept"), [("start(self)", 0), ("closed(self, reason)", 31)])
def test_a_crash_that_is_no_pages_fault_fails_the_job_and_keeps_its_items(run, method, kept):
    job, paths = run(spider("pass", more=f"def {method}: ctypes.string_at(0)"))
    assert (job["state"], job["finish_reason"], len(paths)) == ("failed", "crashed", kept)


@pytest.mark.parametrize(("harm", "kind"), [("loop", "TimeoutError"), ("memory", "MemoryError")])
def test_a_command_breaks_into_the_callback_and_goes_on(run, crawl, harm, kind):
    ran = crawl(spider(HARMS[harm][0]))
    assert ran.values("path") == all_but("/7")
    assert f"errors: 1 {kind}" in ran.stderr


def test_a_command_that_cannot_break_in_fails_with_its_items_written(run, crawl):
    ran = crawl(spider("ctypes.PyDLL(None).system(b'sleep 15 >/dev/null 2>&1')"), status=1)
    assert "/" in ran.values("path")
    assert "could not be interrupted" in ran.stderr.splitlines()[-1]
