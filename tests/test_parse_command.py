"""`netweir parse`."""

import ast
import re

import pytest
from support.site import Reply, links

SPIDER = """
    class Shout:
        def process_item(self, item, spider):
            if item["title"] == "/unwanted":
                raise netweir.DropItem("not this one")
            return {"title": item["title"].upper()}

    class Pages(netweir.Spider):
        name = "pages"
        allowed_domains = [SITE]
        settings = netweir.Settings(throttle=False, retries=0)
        pipelines = [Shout]
        start_urls = [SITE + "/never"]
        zipcode = None

        def parse(self, page):
            print("noise")
            if page.url.endswith("/page/9"):
                raise ValueError("no price")
            yield {"title": page.css("h1::text").get()}
            yield from page.follow_all(css="a")

        def given(self, page, **cb_kwargs):
            yield {"meta": page.meta.get("m"), "zip": self.zipcode, **cb_kwargs}
            yield from page.follow_all(css="a")
"""

RULES = """
    class Book(netweir.Item):
        book = netweir.css("h1::text")

    class Rules(netweir.Spider):
        name = "rules"
        rules = [netweir.Follow(allow="/book", extract=Book), netweir.Follow(allow="/page")]
"""


@pytest.fixture
def parse(project, shop):
    project.write("pages.py", SPIDER)
    project.write("rules.py", RULES)

    def parse(path, *args, status=0):
        ran = project.run("parse", shop.url + path if path[0] == "/" else path, *args)
        assert ran.status == status, ran.stderr
        return ran

    return parse


def levels(ran):
    """Each heading, with its items and the paths of its requests."""
    pattern = r">>> (.*?) <<<\n# Scraped Items +-+\n(.*?)\n# Requests +-+\n(\[.*?\])\n"
    return [
        (heading, ast.literal_eval(items), re.findall(r"<GET http://[^/]+(.*?)>", requests))
        for heading, items, requests in re.findall(pattern, ran.stdout, re.DOTALL)
    ]


def test_one_page_is_fetched_by_the_spider_that_covers_it(parse, site):
    assert parse("/page/1").stdout == (
        "\n>>> STATUS DEPTH LEVEL 1 <<<\n"
        f"# Scraped Items  {'-' * 60}\n[{{'title': '/page/1'}}]\n"
        f"# Requests  {'-' * 65}\n[<GET {site.url}/page/2>]\n"
    )
    assert site.paths == ["/page/1"]


def test_depth_shows_all_items_and_the_last_requests_and_v_every_level(parse):
    first, second = {"title": "/page/1"}, {"title": "/page/2"}
    assert levels(parse("/page/1", "-d", "2")) == [
        ("STATUS DEPTH LEVEL 2", [first, second], ["/page/3"])
    ]
    assert levels(parse("/page/1", "--depth", "2", "-v")) == [
        ("DEPTH LEVEL: 1", [first], ["/page/2"]),
        ("DEPTH LEVEL: 2", [second], ["/page/3"]),
    ]
    assert levels(parse("/end", "-d", "5"))[0][0] == "STATUS DEPTH LEVEL 1"


def test_the_callback_gets_its_inputs_and_deeper_pages_go_where_the_crawl_would(parse):
    given = ["-c", "given", "-m", '{"m": 1}', "--cbkwargs", '{"k": [2]}', "-a", "zipcode=10001"]
    [(_, items, _)] = levels(parse("/page/1", *given, "-d", "2"))
    assert items == [{"meta": 1, "zip": "10001", "k": [2]}, {"title": "/page/2"}]


def test_rules_show_their_links_and_r_picks_the_rule_of_the_url(parse, site):
    site["/book/1"] = f"<h1>Dune</h1>{links('/book/2', '/page/2', '/other')}"
    assert levels(parse("/book/1", "--spider", "rules"))[0][1:] == ([], ["/book/2", "/page/2"])
    ran = parse("/book/1", "--spider", "spiders/rules.py", "-r")
    assert levels(ran)[0][1:] == ([{"book": "Dune"}], [])


def test_pipelines_run_only_when_asked(parse):
    assert levels(parse("/a"))[0][1] == [{"title": "/a"}]
    assert levels(parse("/a", "--pipelines"))[0][1] == [{"title": "/A"}]
    dropped = parse("/unwanted", "--pipelines")
    assert levels(dropped)[0][1] == [] and "not this one" in dropped.stderr


def test_items_or_links_can_be_left_out(parse):
    assert re.findall("# (\\w+)", parse("/a", "--noitems").stdout) == ["Requests"]
    assert re.findall("# (\\w+)", parse("/a", "--nolinks").stdout) == ["Scraped"]


def test_the_url_is_fetched_even_outside_allowed_domains(parse, other_site):
    other_site["/"] = "<h1>elsewhere</h1>"
    assert levels(parse(other_site.url, "--spider", "pages"))[0][1] == [{"title": "elsewhere"}]
    assert "--spider" in parse(other_site.url, status=2).stderr


def test_a_page_that_is_kept_out_or_a_callback_that_raises_is_status_1(parse, site):
    site["/robots.txt"] = Reply("User-agent: *\nDisallow: /private", content_type="text/plain")
    site["/blocked"] = Reply(status=403)
    site["/gone"] = Reply("<h1>gone</h1>", 404)
    assert "robots.txt" in parse("/private", status=1).stderr
    parse("/private", "-s", "obey_robots=False")
    assert "403" in parse("/blocked", status=1).stderr
    parse("/gone")
    assert "no price" in parse("/page/9", status=1).stderr
    assert levels(parse("/page/8", "-d", "2", status=1))[0][1] == [{"title": "/page/8"}]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--spider", "page"], 'did you mean "pages"'),
        (["-c", "giveen"], "it has given, parse"),
        (["-m", "[1]"], "JSON object"),
        (["--cbkwargs", "{"], "JSON object"),
        (["-d", "0"], "--depth"),
        (["-s", "retrys=1"], 'did you mean "retries"'),
    ],
)
def test_a_wrong_option_gets_one_line_and_fetches_nothing(parse, site, args, message):
    [line] = parse("/a", *args, status=2).stderr.splitlines()
    assert message in line and not site.visits


def test_two_spiders_that_cover_the_url_ask_for_a_choice(parse, project):
    project.write("more.py", "class More(netweir.Spider): allowed_domains = ['127.0.0.1']")
    assert "More, pages all cover" in parse("/a", status=2).stderr
