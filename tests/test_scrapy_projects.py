"""Unchanged Scrapy projects: finding them, and the commands."""

import json
import re
import shutil
import signal

import pytest
from support.build import ROOT
from support.project import wait_until
from support.scrapy_project import BOOKS, ENV, ScrapyProject
from support.site import Reply, links


@pytest.fixture
def shop_project(tmp_path, shop):
    return ScrapyProject(tmp_path / "scrapy-shop", shop)


def by_price(items):
    return sorted(items, key=lambda item: item["price"])


def as_egg(project, folder):
    shutil.copytree(project.package, folder / "shop")
    (folder / "EGG-INFO").mkdir()
    (folder / "EGG-INFO/entry_points.txt").write_text("[scrapy]\nsettings = shop.settings\n\n")
    return folder


def test_list_finds_both_kinds_from_inside_the_package_and_runs_no_other_file(shop_project):
    (shop_project.root / "setup.py").write_text("raise SystemExit('it ran')")
    (shop_project.root / "queue.py").write_text("raise SystemExit('it stood in')")
    shop_project.write("broken.py", "import missing_library")
    ran = shop_project.run("list", cwd=shop_project.package)
    assert ran.stdout.split() == ["books", "page", "ported"]
    assert ran.status == 1
    assert ran.stderr.count("did not load") == 1 and "broken.py, line 2" in ran.stderr


def test_crawl_runs_the_projects_items_pipeline_and_middleware(shop_project):
    ran = shop_project.run("crawl", "books", "-L", "info")
    assert ran.status == 0, ran.stderr
    assert by_price(ran.items) == BOOKS
    assert "it has no price" in ran.stderr and "DEBUG" not in ran.stderr
    assert "Telnet" not in ran.stderr and "RemoteControl" not in ran.stderr


def test_our_spider_runs_beside_them_by_name_and_a_scrapy_spider_by_file(shop_project):
    assert shop_project.run("crawl", "ported").items == [{"title": "Book 1"}]
    assert shop_project.run("crawl", "shop/spiders/page.py").items == [{"title": "BOOK 1"}]


def test_an_unpacked_egg_is_a_project_with_its_package_data(shop_project, tmp_path):
    (shop_project.package / "word.txt").write_text("packed")
    shop_project.write(
        "data.py",
        """
        import pkgutil
        class Data(scrapy.Spider):
            name, start_urls = "data", [SITE + "/book/1"]
            def parse(self, response):
                yield {"word": pkgutil.get_data("shop", "word.txt").decode(), "a": self.a}
        """,
    )
    egg = as_egg(shop_project, tmp_path / "egg")
    ran = shop_project.run("crawl", "data", "-a", "a=1", "--project", egg, cwd=tmp_path)
    assert ran.items == [{"word": "packed", "a": "1"}], ran.stderr


def test_only_a_scrapy_spider_needs_scrapy(shop_project, tmp_path):
    absent = tmp_path / "absent"
    absent.mkdir()
    (absent / "scrapy.py").write_text("raise ModuleNotFoundError('no scrapy', name='scrapy')")
    env = {"PYTHONPATH": str(absent)}
    (shop_project.package / "settings.py").write_text("SPIDER_MODULES = ['shop.spiders']")
    ported = shop_project.package / "spiders/ported.py"
    ported.write_text(ported.read_text().replace("import scrapy; ", ""))
    assert shop_project.run("crawl", "ported", env=env).items == [{"title": "Book 1"}]
    ran = shop_project.run("crawl", "page", env=env)
    assert ran.status == 2 and "Scrapy is not installed" in ran.stderr


def test_a_spiders_folder_that_scrapy_does_not_read_stays_ours(shop_project):
    folder = shop_project.root / "spiders"
    folder.mkdir()
    (folder / "words.py").write_text("NAME = 'old'")
    (folder / "old.py").write_text(
        "import netweir, words\nclass A(netweir.Spider): name = words.NAME"
    )
    assert "old" in shop_project.run("list").stdout.split()


def test_a_spider_loader_of_the_projects_own_names_the_spiders(shop_project):
    shop_project.add("settings.py", "SPIDER_LOADER_CLASS = 'shop.loader.Loader'")
    shop_project.add(
        "loader.py",
        """
        from scrapy.spiderloader import SpiderLoader
        class Loader(SpiderLoader):
            def list(self): return ["made"]
            def load(self, name): return type("Made", (super().load("page"),), {"name": name})
        """,
    )
    assert shop_project.run("list").stdout.split() == ["made", "ported"]
    assert shop_project.run("crawl", "made").items == [{"title": "BOOK 1"}]


def test_feeds_extensions_signals_and_a_spiders_own_settings_work(shop_project):
    shop_project.add("settings.py", "EXTENSIONS = {'shop.noting.Noting': 1}")
    shop_project.add(
        "noting.py",
        """
        from scrapy import signals
        class Noting:
            @classmethod
            def from_crawler(cls, crawler):
                self = cls()
                crawler.signals.connect(self.closed, signals.spider_closed)
                return self
            def closed(self, reason):
                print("extension saw", reason)
        """,
    )
    shop_project.write(
        "own.py",
        """
        import asyncio
        from twisted.internet.threads import deferToThread
        from scrapy.utils.defer import maybe_deferred_to_future
        class Own(scrapy.Spider):
            name, start_urls = "own", [SITE + "/book/1"]
            custom_settings = {"FEEDS": {"out.json": {"format": "json"}}, "WORD": "custom"}
            @classmethod
            def from_crawler(cls, crawler, **args):
                return super().from_crawler(crawler, word=crawler.settings["WORD"], **args)
            async def parse(self, response):
                await asyncio.sleep(0.01)
                yield {"word": await maybe_deferred_to_future(deferToThread(self.word.upper))}
        """,
    )
    ran = shop_project.run("crawl", "own")
    assert ran.items == [{"word": "CUSTOM"}], ran.stderr
    assert json.loads((shop_project.root / "out.json").read_text()) == ran.items
    assert "extension saw finished" in ran.stderr


EPOLL = "twisted.internet.epollreactor.EPollReactor"


@pytest.mark.parametrize(
    ("setting", "top", "reactor"),
    [
        (f"TWISTED_REACTOR = {EPOLL!r}", "", "EPollReactor"),
        ("TWISTED_REACTOR = 'twisted.internet.selectreactor.SelectReactor'", "", "SelectReactor"),
        ("TWISTED_REACTOR = None", "from twisted.internet import reactor", "EPollReactor"),
        ("", "from twisted.internet import asyncioreactor as a; a.install()", "AsyncioSelector"),
        ("TWISTED_REACTOR_ENABLED = False", "", "NoneType"),
    ],
)
def test_a_project_gets_the_reactor_that_it_asks_for(shop_project, setting, top, reactor):
    shop_project.add("settings.py", setting)
    shop_project.write(
        "which.py",
        f"""
        import sys; {top}
        class Which(scrapy.Spider):
            name, start_urls = "which", [SITE + "/book/1"]
            def parse(self, response):
                yield {{"reactor": type(sys.modules.get("twisted.internet.reactor")).__name__}}
        """,
    )
    ran = shop_project.run("crawl", "which")
    assert ran.status == 0, ran.stderr
    assert ran.values("reactor")[0].startswith(reactor)


def test_a_reactor_import_that_scrapy_refuses_is_refused_in_its_words(shop_project):
    shop_project.add("spiders/page.py", "\nfrom twisted.internet import reactor")
    ran = shop_project.run("crawl", "page")
    assert ran.status == 1 and "does not match the requested one" in ran.stderr


def test_items_are_as_scrapys_feeds_have_them_and_a_bad_one_costs_only_itself(shop_project):
    shop_project.write(
        "kinds.py",
        """
        import dataclasses, datetime
        class Priced(scrapy.Item):
            price = scrapy.Field(serializer="${}".format)
        @dataclasses.dataclass
        class Dated:
            day: datetime.date
        class Kinds(scrapy.Spider):
            name, start_urls = "kinds", [SITE + "/book/1"]
            custom_settings = {"ITEM_PIPELINES": {}}
            def parse(self, response):
                return [Priced(price=3), {"bad": object()}, Dated(datetime.date(2020, 1, 2))]
        """,
    )
    ran = shop_project.run("crawl", "kinds")
    assert ran.items == [{"price": "$3"}, {"day": "2020-01-02"}]
    assert 'an item was left out: field "bad"' in ran.stderr


def test_a_crawl_with_no_items_leaves_the_last_good_feed(shop_project, shop):
    command = ["crawl", "books", "-s", 'feeds=["latest.json"]']
    assert shop_project.run(*command).status == 0
    shop["/"] = "<h1>A new design</h1>"
    ran = shop_project.run(*command)
    assert ran.status == 1 and "the feeds were left as they are" in ran.stderr
    assert by_price(json.loads((shop_project.root / "latest.json").read_text())) == BOOKS


def test_an_interrupt_closes_the_spider_and_keeps_its_items(shop_project, shop):
    shop_project.write(
        "slow.py",
        """
        class Slow(scrapy.Spider):
            name, start_urls = "slow", [SITE + "/book/1"]
            def parse(self, response):
                yield {"n": 1}
                yield response.follow("/stall")
            def closed(self, reason):
                print("closed with", reason)
        """,
    )
    with shop_project.start("crawl", "slow") as process:
        wait_until(lambda: "/stall" in shop.paths, 60)
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=30)
    assert (process.returncode, stdout) == (130, '{"n":1}\n'), stderr
    assert "closed with shutdown" in stderr


def test_parse_shows_each_level_and_uses_the_rules(shop_project, shop):
    ran = shop_project.run("parse", shop.url, "--spider", "books", "-d", "2", "-v")
    first, second = ran.stdout.split("DEPTH LEVEL: 2")
    assert f"<GET {shop.url}/book/3>" in first and "Book 3" not in first
    assert "'Book 3'" in second
    url = f"{shop.url}/book/2"
    ran = shop_project.run("parse", url, "--spider", "books", "--rules", "--pipelines")
    assert "'BOOK 2'" in ran.stdout, ran.stderr


def test_check_runs_scrapys_contracts_and_the_projects_own(shop_project, shop):
    shop["/gone"] = Reply(links(), 404)
    shop_project.add("settings.py", "SPIDER_CONTRACTS = {'shop.contracts.Says': 10}")
    shop_project.add(
        "contracts.py",
        """
        from scrapy.contracts import Contract
        from scrapy.exceptions import ContractFail
        class Says(Contract):
            name = "says"
            def pre_process(self, response):
                if self.args[0] not in response.text:
                    raise ContractFail("it does not say " + self.args[0])
        """,
    )
    shop_project.write(
        "checked.py",
        '''
        class Checked(scrapy.Spider):
            name = "checked"
            async def a(self, response):
                """
                @url {SITE}/book/1
                @says Book
                @says Toy
                """
            def b(self, response):
                """@url {SITE}/gone"""
            def c(self, response):
                """@returns items 1"""
        ''',
    )
    ran = shop_project.run("check", "-v")
    assert ran.status == 1
    assert ran.stdout.split("\n\n")[0].splitlines() == [
        "[checked] a (@says pre-hook) ... ok",
        "[checked] a (@says pre-hook) ... FAIL",
        "[checked] b (@url) ... ERROR",
        "[checked] c (@url) ... ERROR",
        "[page] parse (@returns post-hook) ... ok",
        "[page] parse (@scrapes post-hook) ... ok",
    ], ran.stderr
    assert "it does not say Toy" in ran.stdout


def test_a_setting_of_ours_that_scrapy_would_ignore_is_refused(shop_project):
    ran = shop_project.run("crawl", "page", "-s", "concurrency=2")
    assert ran.status == 2 and "is not for a Scrapy spider" in ran.stderr


def test_the_service_says_where_the_settings_are_wrong(serve, shop_project):
    shop_project.add("settings.py", "raise ValueError('no good')")
    errors = serve("--project", shop_project.root, env=ENV).get("/spiders").ok()["errors"]
    assert errors and all("shop/settings.py, line" in each["message"] for each in errors)


def test_the_commands_in_the_docs_work(shop_project, shop):
    commands = re.findall(r"^netweir (.*)", (ROOT / "docs/scrapy-projects.md").read_text(), re.M)
    assert len(commands) == 4
    for command in commands:
        ran = shop_project.run(*command.replace("http://127.0.0.1:8000", shop.url).split())
        assert ran.status == 0, ran.stderr
    assert len((shop_project.root / "books.csv").read_text().splitlines()) == 3
