"""Spiders and helpers for the tests of schedules and delivery."""

import signal
from contextlib import contextmanager
from datetime import datetime
from types import SimpleNamespace

from support.project import wait_until

SPIDER = '''
    import os

    class Pages(netweir.Spider):
        name = "pages"
        path = "/one"
        allowed_domains = [SITE]
        settings = netweir.Settings(throttle=False, obey_robots=False, retries=0)

        def start(self):
            yield netweir.Request(SITE + self.path)

        def parse(self, page):
            """@url SITE/checked
            @returns items 1 1
            """
            for title in page.css("h1::text").getall():
                yield {"title": title, "variables": [n for n in os.environ if "WEBHOOK" in n]}
'''


def spider(site, feeds=()):
    source = SPIDER.replace("SITE/", f"{site.url}/")
    return source.replace("retries=0", f"retries=0, feeds={list(feeds)!r}")


def seconds(time):
    return datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp()


@contextmanager
def killed(daemon):
    """Kills the daemon, lends its database, and starts it again."""
    daemon.stop(signal.SIGKILL)
    yield SimpleNamespace(execute=lambda statement, values=(): daemon.sql(statement, *values))
    daemon.start()


def deliveries(daemon, job, ready=lambda one: one["state"] != "pending"):
    """The job's deliveries, once there are some and each is `ready`."""

    def found():
        listed = daemon.job(job)["deliveries"]
        return all(map(ready, listed)) and listed

    return wait_until(found)
