"""`netweir check` and `/check`."""

import re
import signal
import subprocess
import sys
import textwrap
import threading

import pytest
from support.build import MODULE_PATH, ROOT
from support.project import wait_until
from support.site import Reply, links, redirect

BOOKS = '''
    class Books(netweir.Spider):
        name = "books"
        start_urls = [SITE + "/never"]

        def parse(self, page):
            """A listing.

            @url {site}/page/1
            @returns items 1 1
            @scrapes title price
            """
            yield {"title": page.css("h1::text").get()}
            yield from page.follow_all(css="a")
'''


def spider(contracts, body="return {'a': 1}", attributes="", head="def parse(self, page)"):
    """A spider with one callback. `contracts` and `body` have their lines parted by `|`."""
    lines = ['"""', *contracts.split("|"), '"""', *body.split("|")]
    method = textwrap.indent("\n".join(lines), " " * 8)
    return f"class Books(netweir.Spider):\n    {attributes}\n    {head}:\n{method}\n"


@pytest.fixture
def write(project, shop):
    return lambda name, source: project.write(name, source.replace("{site}", shop.url))


@pytest.fixture
def check(project, write):
    """Checks `source`, and gives the report's marks. `check.ran` has the rest."""

    def check(source, *args):
        write("books.py", source)
        check.ran = project.run("check", *args)
        marks = check.ran.stdout.partition("\n")[0]
        assert check.ran.status == bool(set(marks) & {"F", "E"}), check.ran
        return marks

    return check


def test_a_failure_is_reported_as_unittest_would(check, site):
    check(BOOKS)
    assert re.sub(r"\d\.\d{3}s", "0.412s", check.ran.stdout) == (
        f".F\n{'=' * 70}\nFAIL: [books] parse (@scrapes post-hook)\n{'-' * 70}\n"
        f"netweir.contracts.ContractFail: Missing fields: price\non {site.url}/page/1\n\n"
        f"{'-' * 70}\nRan 2 contracts in 0.412s\n\nFAILED (failures=1)\n"
    )
    assert site.paths == ["/page/1"]


def test_l_lists_without_fetching_and_v_names_every_contract(project, write, site):
    write("books.py", BOOKS)
    write("plain.py", spider("@param page: not a contract").replace("Books", "Plain"))
    assert project.run("check", "-l").stdout == "books\n  * parse\n"
    assert not site.visits
    assert project.run("check", "-v", "books").stdout.splitlines()[:2] == [
        "[books] parse (@returns post-hook) ... ok",
        "[books] parse (@scrapes post-hook) ... FAIL",
    ]
    assert project.run("check", "spiders/plain.py").stdout.endswith("\nOK\n")
    assert project.run("check", "book").status == 2


def test_returns_counts_items_and_requests_within_their_bounds(check, site):
    site["/"] = links("/a", "/a", "/b")
    contracts = {
        "@returns items": ".",
        "@returns items 3": "F",
        "@returns item 0 1": "F",
        "@returns requests 3 3": ".",
        "@returns requests 0 0": "F",
    }
    body = "yield from [{}, None, {}]|yield from page.follow_all(css='a')"
    assert check(spider("|".join(["@url {site}/", *contracts]), body)) == "".join(
        contracts.values()
    )
    assert "Returned 2 items, expected 3..inf" in check.ran.stdout


def test_scrapes_fails_a_field_that_an_item_lacks_or_that_none_fills(check):
    body = "yield {'a': 1, 'b': None, 'c': None, 'd': 1}|yield Row(0, 2, None)"
    source = "import dataclasses\nRow = dataclasses.make_dataclass('Row', 'abc')\n"
    assert check(source + spider("@url {site}/|@scrapes a b|@scrapes a c d", body)) == ".F"
    assert "Missing fields: c, d\n" in check.ran.stdout


def test_the_request_is_sent_as_the_contracts_say(check, site):
    contracts = '@url {site}/q|@method put|@body a  b|@header X-Two two  words|@meta {"m": "x  y"}'
    body = "assert (page.meta['m'], k) == ('x  y', [1])"
    head = "def parse(self, page, k)"
    assert check(spider(f'{contracts}|@cb_kwargs {{"k": [1]}}', body, head=head)) == "."
    [visit] = site.visits_to("/q")
    assert (visit.method, visit.body, visit.headers["X-Two"]) == ("PUT", b"a  b", "two  words")


def test_each_url_is_checked_against_the_lines_of_its_paragraph(check):
    lines = "@url {site}/1|@url {site}/1||@returns items||@url {site}/2|@returns requests"
    assert check(spider(lines)) == "..F"


@pytest.mark.parametrize("body", ["return [{'a': 1}]", "yield {'a': 1}"])
def test_async_callbacks_are_checked(check, body):
    body = f"await __import__('asyncio').sleep(0.01)|{body}"
    source = spider("@url {site}/|@scrapes a|@scrapes b", body, head="async def parse(self, page)")
    assert check(source) == ".F"


@pytest.mark.parametrize(
    ("contracts", "body", "message"),
    [
        ("@returns items", "pass", "needs @url"),
        ("@url /page", "pass", "must start with http"),
        ("@url {site}/|@returns things", "pass", "@returns takes items or requests"),
        ("@url {site}/|@returns items 2 1", "pass", "below its MIN"),
        ("@url {site}/|@meta {", "pass", "@meta takes a JSON object"),
        ("@url {site}/|@header Lonely", "pass", "a name and a value"),
        ("@url {site}/|@scrape a", "pass", "did you mean @scrapes?"),
        ("@url {site}/|@returns items 0", "yield 1 / 0", "ZeroDivisionError"),
        ("@url {site}/|@returns items 0", "raise SystemExit(0)", "SystemExit"),
        ("@url {site}/|@returns items 0", "yield 'text'", "not a str"),
        ("@url {site}/private|@returns items 0", "pass", "robots.txt forbids"),
        ("@url {site}/blocked|@returns items 0", "pass", "status 401"),
        ("@url {site}/away|@returns items 0", "pass", "outside allowed_domains"),
    ],
)
def test_what_cannot_be_checked_is_an_error(check, site, other_site, contracts, body, message):
    site["/robots.txt"] = Reply("User-agent: *\nDisallow: /private", content_type="text/plain")
    site["/blocked"] = Reply(status=401)
    site["/away"] = redirect(other_site.url)
    assert check(spider(contracts, body, "allowed_domains = [SITE]")) == "E"
    assert message in check.ran.stdout and "FAILED (errors=1)" in check.ran.stdout


def test_a_spider_or_file_that_cannot_start_is_an_error(check, write):
    write("broken.py", "import missing")
    assert check(spider("@url {site}/", attributes="contracts = ['a.Dotted']")) == "EE"
    assert "ModuleNotFoundError" in check.ran.stdout and "a.Dotted" in check.ran.stdout


def test_a_callback_that_never_ends_is_an_error(check):
    source = spider("@url {site}/|@returns items 0", "while True: pass")
    assert set(check(source, "-s", "callback_timeout=0.2")) == {"E"}


def test_an_error_status_reaches_the_callback(check, site):
    site["/gone"] = Reply(status=404)
    assert check(spider("@url {site}/gone|@returns items 0|@returns items 1", "pass")) == ".F"


def test_middlewares_apply_but_no_pipeline_rule_or_limit_does(check, project, site):
    parts = """
        class Mark:
            def process_request(self, request, spider):
                request.headers["X-Mark"] = spider.mark

        class Store:
            def open_spider(self, spider):
                open("stored", "w").close()
    """
    attributes = (
        "middlewares = [Mark]; pipelines = [Store]; rules = [netweir.Follow()]; "
        "settings = netweir.Settings(max_pages=1, profile='firefox')"
    )
    source = spider("@url {site}/page/1|@url {site}/page/3|@returns items", attributes=attributes)
    assert check(textwrap.dedent(parts) + source, "-a", "mark=yes") == ".."
    assert sorted(site.paths) == ["/page/1", "/page/3"] and not (project.root / "stored").exists()
    assert site.visits[-1].headers["X-Mark"] == "yes"
    assert "Firefox" in site.visits[-1].headers["User-Agent"]


def test_the_command_reads_the_cache_the_service_never_does_and_neither_archives(
    check, serve, project, site
):
    kept = "cache='.cache', cache_expiry=3600, warc='a.warc.gz', har='a.har'"
    source = spider("@url {site}/a|@scrapes a", attributes=f"settings = netweir.Settings({kept})")
    assert check(source) == "."
    site.visits.clear()
    assert check(source) == "." and not site.visits
    daemon = serve("--project", project.root)
    assert daemon.get("/check").ok()["ok"] and site.paths == ["/a"]
    assert not [*project.root.parent.rglob("a.*")]
    assert project.run("crawl", "Books", "-a", f"start_urls={site.url}/b").status == 0
    assert sorted(path.name for path in project.root.parent.rglob("a.*")) == ["a.har", "a.warc.gz"]


def test_pages_are_fetched_together_and_reported_in_order(check, site):
    second_answered = threading.Event()
    site["/1"] = lambda _: second_answered.wait(30) and ""
    site["/2"] = lambda _: second_answered.set() or "<h1>"
    body = "return [{}] * len(page.css('h1'))"
    assert check(spider("@url {site}/1|@url {site}/2|@returns items", body)) == "F."


def test_a_stated_delay_holds_in_a_check(check, site):
    attributes = "settings = netweir.Settings(min_delay=0.3)"
    check(spider("@url {site}/1|@url {site}/2", attributes=attributes))
    assert site.visits[-1].time - site.visits[-2].time > 0.2


def test_the_examples_in_the_docs_run(check, site):
    site["/"] = "<article><h3>Dune</h3><p>9.50</p><time>2023</time></article>" * 20 + links("/2")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/contracts.md").read_text(), re.DOTALL)
    assert check("\n".join(blocks).replace("https://shop.example", "{site}")) == "....F"
    assert "(@fresh post-hook)" in check.ran.stdout and "an item from 2023" in check.ran.stdout
    assert [visit.headers["Cache-Control"] for visit in site.visits_to("/")].count("no-cache") == 1


def test_files_from_several_folders_are_one_run(project, write, tmp_path):
    files = []
    for name in ("one", "two"):
        body = f"import helpers|return {{helpers.FIELD: 1}}  # {name}"
        files.append(write(f"../../{name}/books.py", spider("@url {site}/|@scrapes one", body)))
        write(f"../../{name}/helpers.py", f"FIELD = {name!r}")
    files.append(write("../../dies/books.py", spider("@url {site}/", "__import__('os')._exit(0)")))
    ran = project.run("check", *files, cwd=tmp_path)
    assert ran.status == 1 and ran.stdout.startswith(".FE\n")
    assert ran.stdout.count("Ran ") == 1 and "FAILED (failures=1, errors=1)" in ran.stdout
    assert project.run("check", "-l", *files[:2]).stdout == "Books\n  * parse\n" * 2


def test_a_second_folder_in_one_process_is_an_error_that_names_both():
    code = "from netweir._loading import install; install('/one', []); install('/two', [])"
    command = [sys.executable, "-c", code]
    ran = subprocess.run(command, cwd=MODULE_PATH, capture_output=True, text=True, check=False)
    assert "/two cannot be loaded beside /one" in ran.stderr


def test_an_interrupt_is_status_130(project, write, site):
    write("books.py", spider("@url {site}/stall"))
    with project.start("check") as process:
        wait_until(lambda: site.paths)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_the_service_gives_the_same_results(serve, site):
    daemon = serve(books=BOOKS.replace("{site}", site.url).replace("start_urls", "unused"))
    reply = daemon.get("/check", spider="books").ok()
    assert daemon.post("/check", {"project": "shop"}).ok() == reply
    results = reply.pop("results")
    assert reply == {"ok": False, "ran": 2, "failures": 1, "errors": 0}
    keys = ("spider", "callback", "contract", "outcome", "message")
    assert [tuple(result[key] for key in keys) for result in results] == [
        ("books", "parse", "@returns post-hook", "passed", None),
        ("books", "parse", "@scrapes post-hook", "failed", "Missing fields: price"),
    ]
    assert site.paths == ["/page/1"] * 2
    assert "books" in daemon.get("/check", spider="book").problem(404)
    assert "url" in daemon.post("/check", {"url": site.url}).problem(400)


def test_a_contract_names_its_own_host_and_no_other(serve, site, other_site):
    site["/away"] = redirect(other_site.url)
    daemon = serve(books=spider(f"@url {site.url}/away"))
    daemon.parse("Books", f"{site.url}/a").ok()
    [result] = daemon.get("/check").ok()["results"]
    assert result["outcome"] == "error" and "--allow-address" in result["message"]
    assert not other_site.visits


def test_a_spider_that_hangs_or_a_broken_file_costs_only_its_own_results(serve, site):
    daemon = serve(
        good=spider(f"@url {site.url}/a"),
        slow=spider(f"@url {site.url}/stall").replace("Books", "Slow"),
        broken="import missing",
    )
    results = daemon.get("/check", timeout=3).ok()["results"]
    assert {(result["spider"], result["outcome"]) for result in results} == {
        ("spiders/broken.py", "error"),
        ("Books", "passed"),
        ("Slow", "error"),
    }


def test_an_item_that_a_crawl_would_leave_out_is_an_error(check):
    assert check(spider("@url {site}/a|@scrapes title", "yield {'title': page.css('h1')}")) == "E"
    assert 'field "title" holds a value of type SelectorList' in check.ran.stdout


def test_a_feeds_bad_row_is_an_error_that_names_its_line(check, site):
    row = "def parse_row(self, page, row): return row"
    source = spider("@url {site}/feed|@returns items 2", "return super().parse(page)", row)
    source = source.replace("netweir.Spider", "netweir.CSVFeedSpider")
    site["/feed"] = ["a,b\n1,2\n4,5\n", "a,b\n1,2\n3\n4,5\n"]
    assert check(source) == "."
    assert check(source) == "E" and "line 3: the row is left out" in check.ran.stdout
