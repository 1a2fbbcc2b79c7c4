"""What is kept when a crawl is stopped, or is already closing."""

import signal

from support.project import wait_until

SLOW_TO_CLOSE = """
    import asyncio, pathlib

    class Store:
        async def close_spider(self, spider):
            pathlib.Path("began").touch()
            await asyncio.sleep({seconds})
            pathlib.Path("ended").touch()

    class Books(netweir.Spider):
        name = "books"
        start_urls = [SITE]
        pipelines = [Store]

        def parse(self, page):
            yield {{"url": page.url}}
"""


def test_a_cancel_lets_a_closing_pipeline_finish(serve, project):
    daemon = serve(books=SLOW_TO_CLOSE.format(seconds=1))
    job = daemon.submit("books")
    wait_until((project.root / "began").exists)
    daemon.post(f"/jobs/{job}/cancel")
    daemon.wait(job)
    assert (project.root / "ended").exists()


def test_a_crawl_whose_closing_is_interrupted_does_not_look_finished(project, shop):
    project.write("books.py", SLOW_TO_CLOSE.format(seconds=60))
    with project.start("crawl", "books") as process:
        wait_until((project.root / "began").exists)
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate(timeout=20)
    assert (process.returncode, stdout.count("url")) == (130, 1)


def test_pipelines_see_no_item_after_close_spider_is_raised(crawl, shop):
    ran = crawl("""
        import time

        def show(item):
            print("piped")
            return item

        class Books(netweir.Spider):
            start_urls = [f"{SITE}/{n}" for n in range(20)]
            pipelines = [show]
            pages = 0

            def parse(self, page):
                self.pages += 1
                time.sleep(0.3 if self.pages == 1 else 0)
                yield {"n": self.pages}
                if self.pages == 3:
                    raise netweir.CloseSpider("enough")
    """)
    assert (ran.values("n"), ran.stderr.count("piped")) == ([1, 2, 3], 3)


def test_an_interrupted_callback_keeps_what_it_had_given(crawl, shop):
    source = """
        class Books(netweir.Spider):
            start_urls = [SITE]

            def parse(self, page):
                yield {"n": 1}
                raise KeyboardInterrupt
    """
    assert crawl(source, status=130).items == [{"n": 1}]


def test_a_pipeline_that_cannot_close_fails_the_crawl(crawl, shop):
    source = """
        class Buffer:
            def close_spider(self, spider):
                raise OSError("the database is gone")

        class Books(netweir.Spider):
            start_urls = [SITE]
            pipelines = [Buffer]

            def parse(self, page):
                yield {"n": 1}
    """
    ran = crawl(source, status=1)
    assert ran.items == [{"n": 1}] and "the database is gone" in ran.stderr.splitlines()[-1]


def test_max_pages_ends_a_callback_that_gives_requests_for_ever(crawl, shop):
    source = """
        import itertools

        class Books(netweir.Spider):
            start_urls = [SITE]

            def parse(self, page):
                yield {"url": page.url}
                if page.depth == 0:
                    yield from (page.follow(f"/{n}") for n in itertools.count())
    """
    ran = crawl(source, max_pages=3)
    assert len(ran.items) == 3 and "(max_pages)" in ran.stderr


def test_an_interrupt_lets_a_library_finish_loading(crawl, shop, tmp_path):
    (tmp_path / "library").mkdir()
    (tmp_path / "library/part.py").write_text("VALUE = 7")
    (tmp_path / "library/__init__.py").write_text(
        "import os, signal\nfrom .part import *\n"
        "if not os.environ.get('SENT'):\n"
        "    os.environ['SENT'] = '1'\n"
        "    signal.raise_signal(signal.SIGINT)\n"
        "FOUND = part.VALUE"
    )
    source = f"""
        import sys
        sys.path.append({str(tmp_path)!r})

        class Lazy(netweir.Spider):
            start_urls = [SITE]
            def parse(self, page):
                import library
                print("went on")
            def closed(self, reason):
                import library
                print(reason, library.FOUND)
    """
    ran = crawl(source, status=130)
    assert "interrupted 7" in ran.stderr and "went on" not in ran.stderr
