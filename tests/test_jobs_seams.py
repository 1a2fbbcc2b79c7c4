"""Jobs that are resumed at an awkward point."""

import itertools

from support.project import wait_until
from support.site import redirect

QUICK = "settings = netweir.Settings(throttle=False, obey_robots=False, concurrency=8)"


def pause_and_resume(daemon, job_id):
    wait_until(lambda: daemon.items(job_id))
    assert daemon.post(f"/jobs/{job_id}/pause").ok()["state"] == "paused"
    return resume(daemon, job_id)


def resume(daemon, job_id):
    daemon.post(f"/jobs/{job_id}/resume").ok()
    return daemon.wait(job_id)


def test_a_bad_page_is_skipped_though_its_url_differs_each_time(serve, site):
    tokens = itertools.count()
    site["/bad"] = lambda _: redirect(f"/boom?session={next(tokens)}")
    daemon = serve(
        spider=f"""
        import os

        class Fragile(netweir.Spider):
            start_urls = [SITE + path for path in ("/a", "/bad", "/b")]
            {QUICK}

            def parse(self, page):
                if "boom" in page.url:
                    os._exit(3)
                yield {{"url": page.url}}
    """
    )
    job = daemon.crawl("Fragile")
    assert (job["state"], job["stats"]["items"], job["stats"]["errors"]) == ("finished", 2, 1)
