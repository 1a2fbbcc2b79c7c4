"""`netweir crawl` and `Spider.run`."""

import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest
from support.build import MODULE_PATH
from support.project import wait_until
from support.site import links

BOOKS = """
    class Books(netweir.Spider):
        name = "books"
        start_urls = [SITE + "/"]
        def parse(self, page):
            yield {"title": page.css("h1::text").get(), "retries": self.settings.retries}
            yield from page.follow_all(css="a")
        def closed(self, reason):
            self.logger.info("closed: %s", reason)
"""
DUNE = {"title": "Dune", "retries": 3}


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


@pytest.fixture
def books(project, site):
    site["/"] = "<h1>Dune</h1>"
    return project.write("books.py", BOOKS)


def test_a_spider_is_found_by_name_or_file_from_anywhere(project, books, tmp_path):
    inside = project.root / "a" / "b"
    inside.mkdir(parents=True)
    project.write("broken.py", "1 +")
    assert project.run("crawl", "books", cwd=inside).items == [DUNE]
    assert project.run("crawl", "books", "--project", "shop", cwd=tmp_path).items == [DUNE]
    assert project.run("runspider", "shop/spiders/books.py", cwd=tmp_path).items == [DUNE]


def test_a_file_of_several_spiders_asks_for_a_name(project, books):
    project.write("two.py", BOOKS + "    class Toys(Books): start_urls = Books.start_urls")
    assert "(books, Toys); choose one" in project.run("crawl", "spiders/two.py").stderr
    assert project.run("crawl", "spiders/two.py:Toys").items == [DUNE]
    clash = project.run("crawl", "books")
    assert clash.status == 2
    assert "books.py" in clash.stderr
    assert "two.py" in clash.stderr


def test_settings_come_from_the_spider_then_the_module_then_the_flags(project, books):
    project.write("nightly.py", "SETTINGS = netweir.Settings(retries=5)")
    assert project.run("crawl", "books", "--settings", "nightly").values("retries") == [5]
    both = project.run("crawl", "books", "-s", "retries=7", "--settings", "nightly")
    assert both.values("retries") == [7]


def test_o_appends_and_capital_o_overwrites(project, books):
    file = project.root / "out" / "items.JSONL"
    project.run("crawl", "books", "-o", file)
    file.write_text(file.read_text().strip())
    project.run("crawl", "books", "-o", file)
    assert lines(file) == [DUNE, DUNE]
    assert project.run("crawl", "books", "-O", file).stdout == ""
    assert lines(file) == [DUNE]


def test_a_crawl_that_fails_before_any_item_leaves_the_old_output(project, books, site):
    project.run("crawl", "books", "-O", "items.jsonl")
    site["/"] = lambda _: None
    assert project.run("crawl", "books", "-O", "items.jsonl", "-s", "retries=0").status == 1
    assert lines(project.root / "items.jsonl") == [DUNE]


def test_an_output_that_cannot_take_the_items_fails_the_crawl(project, books):
    ran = project.run("crawl", "books", "-o", "/dev/full")
    assert ran.status == 1
    assert "cannot write /dev/full: No space left" in ran.stderr
    assert "books finished" not in ran.stderr


def test_what_a_spider_prints_stays_out_of_the_items(project, books):
    project.write("books.py", BOOKS + "    print('loading')\n    Books.closed = print")
    ran = project.run("crawl", "books")
    assert ran.items == [DUNE]
    assert "loading" in ran.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["boks"], 'no spider is named "boks"; did you mean "books"?'),
        (["missing.py"], "cannot read missing.py: No such file"),
        (["books", "-s", "concurency=2"], 'did you mean "concurrency"?'),
        (["books", "-s", "concurrency=many"], 'a whole number of 1 or more, not "many"'),
        (["books", "-a", "genre"], "-a takes NAME=VALUE"),
        (["books", "-o", "items.txt"], "items.txt"),
        (["books", "-o", "spiders/books.py/items.jsonl"], "cannot write"),
        (["books", "--project", "nowhere"], "cannot read project nowhere"),
        (["books", "--settings", "nothing"], "No module named 'nothing'"),
        (["books", "--outptu", "x"], "--output"),
        ([], "<SPIDER>"),
    ],
)
def test_a_wrong_command_gets_one_line_and_status_2(project, books, site, args, message):
    ran = project.run("crawl", *args)
    assert (ran.status, len(ran.stderr.splitlines()), site.visits) == (2, 1, [])
    assert message in ran.stderr


def test_a_file_that_does_not_load_is_named_with_its_line(project):
    ran = project.run("crawl", project.write("broken.py", "\nSETTINGS = netweir.Settings(retry=1)"))
    assert ran.status == 1
    assert ran.stderr.startswith('netweir: broken.py, line 3: TypeError: unknown setting "retry"')


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("stuck", ["waiting", "spinning", "awaiting"])
def test_an_interrupt_keeps_the_items_and_closes_the_spider(project, books, site, number, stuck):
    site["/"] = "<h1>Dune</h1>" + links("/stuck")
    site["/stuck"] = (lambda _: time.sleep(60)) if stuck == "waiting" else "page"
    callback = {
        "waiting": "def stuck(page): ...",
        "spinning": "def stuck(page):\n        while True: ...",
        "awaiting": "async def stuck(page): await __import__('asyncio').sleep(60)",
    }[stuck]
    project.write("books.py", f"{BOOKS.replace('css=', 'callback=stuck, css=')}    {callback}")
    file = project.root / "items.jsonl"
    # Whatever runs the tests may be ignoring SIGHUP, which a child would inherit.
    heeds = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)}
    with project.start("crawl", "books", "-o", file, "-s", "throttle=0", **heeds) as process:
        wait_until(lambda: site.visits_to("/stuck") and file.read_text())
        process.send_signal(number)
        _, stderr = process.communicate(timeout=20)
    assert (process.returncode, lines(file)) == (130, [DUNE])
    assert "closed: interrupted" in stderr
    assert "Traceback" not in stderr


def test_an_interrupt_while_asyncio_loads_still_closes_the_spider(project, books, site):
    site["/"] = "<h1>Dune</h1>" + links("/next")
    site["/next"] = "page"
    source = f"""{BOOKS.replace("css=", "callback=later, css=")}    async def later(page): ...
    import os, sys

    def interrupt(event, args):
        if event == "import" and args[0] == "asyncio.futures" and not sent:
            sent.append(True)
            os.kill(os.getpid(), 2)

    sent = []
    # The project's own code is interrupted at once.
    interrupt.__code__ = interrupt.__code__.replace(co_filename="library.py")
    sys.addaudithook(interrupt)
    """
    project.write("books.py", source)
    ran = project.run("crawl", "books")
    assert ran.status == 130
    assert "closed: interrupted" in ran.stderr and "Traceback" not in ran.stderr


def test_a_terminal_gets_a_progress_line_and_a_pipe_does_not(project, books, site):
    site["/"] = links("/slow")
    site["/slow"] = lambda _: time.sleep(1) or "page"
    screen, terminal = pty.openpty()
    project.run("crawl", "books", stderr=terminal, env={"TERM": "xterm"})
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen), os.close(terminal)
    assert "1 item, 0 errors, 1 queued" in shown
    assert "books finished after" in shown
    assert "queued" not in project.run("crawl", "books").stderr


def script(project, ending):
    file = project.write("script.py", BOOKS + ending)
    env = os.environ | {"PYTHONPATH": str(MODULE_PATH)}
    options = {"capture_output": True, "text": True, "timeout": 60, "cwd": project.root}
    return subprocess.run([sys.executable, file], env=env, check=False, **options)


def test_run_crawls_from_a_script_and_returns_the_stats(project, books):
    ran = script(
        project,
        """
    first, second = Books.run("items.jsonl"), Books().run(output="items.jsonl")
    print(first["items"], second["pages"], second["finish_reason"])
    """,
    )
    assert ran.stdout == "1 1 finished\n"
    assert lines(project.root / "items.jsonl") == [DUNE, DUNE]


def test_run_raises_when_the_crawl_fails(project):
    ran = script(project, "    Books.parse = lambda self, page: 1 / 0; Books.run()")
    assert ran.returncode == 1
    assert "CrawlFailed: 1 of 1 requests ended in an error: ZeroDivisionError" in ran.stderr


def test_run_works_again_after_a_fork_in_threads_and_inside_an_event_loop(project, books):
    ran = script(
        project,
        """
    import asyncio, os
    from concurrent.futures import ThreadPoolExecutor

    class Async(Books):
        async def parse(self, page):
            await asyncio.sleep(0.01)
            return {}

    async def notebook():
        return Async.run("a.jsonl")["items"]

    Async.run("a.jsonl")
    if os.fork() == 0:
        os._exit(40 + Async.run("a.jsonl")["items"])
    threads = ThreadPoolExecutor().map(lambda cls: cls.run("a.jsonl")["items"], [Books, Async] * 2)
    print(os.waitstatus_to_exitcode(os.wait()[1]), list(threads), asyncio.run(notebook()))
    """,
    )
    assert ran.stdout == "41 [1, 1, 1, 1] 1\n", ran.stderr


def test_the_binary_sees_the_packages_of_an_active_virtual_environment(project, books, tmp_path):
    packages = tmp_path / "env/lib/python{}.{}/site-packages".format(*sys.version_info)
    packages.mkdir(parents=True)
    (packages / "only_here.py").write_text("")
    project.write("books.py", BOOKS + "    import only_here")
    assert project.run("crawl", books).status == 1
    assert project.run("crawl", books, env={"VIRTUAL_ENV": str(tmp_path / "env")}).items == [DUNE]


@pytest.mark.parametrize(
    ("limit", "end"), [("max_time=1", "max_time"), ("callback_timeout=0.2", "TimeoutError")]
)
def test_a_stuck_callback_does_not_end_the_script_that_called_run(project, books, limit, end):
    ran = script(
        project,
        f"""
    class Stuck(netweir.Spider):
        start_urls = [SITE]
        settings = netweir.Settings({limit})

        def parse(self, page):
            __import__("time").sleep(50)

    try:
        print(Stuck.run()["finish_reason"])
    except netweir.CrawlFailed as error:
        print(error)
    """,
    )
    assert (ran.returncode, end in ran.stdout) == (0, True), ran.stderr
