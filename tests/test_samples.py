"""Sample spiders in crawls, jobs, realtime calls and checks, and `netweir learn`."""

import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.build import NETWEIR, ROOT
from support.scrapyd import Scrapyd, egg_of
from support.site import Reply, links, redirect

BOOKS = {"dune": "$9.50", "emma": "$7.00", "edda": None}


def book(name, price, more=""):
    cost = f"<p class=price>{price}</p>" if price else ""
    return f"<div class=book><h1>{name.title()}</h1>{cost}<form class=buy></form></div>{more}"


@pytest.fixture(autouse=True)
def books(site):
    site["/"] = f"<h1>Shop</h1>{links(*BOOKS, 'cover.jpg')}<a href=hidden rel='nofollow ugc'>x</a>"
    site["/hidden"] = book("hidden", "$1.00")
    for name, price in BOOKS.items():
        site[f"/{name}"] = book(name, price, links("/"))


def spider(*lines, price='"$9.50"', start='[SITE + "/"]'):
    more = "".join(f"\n    {line}" for line in lines)
    return f"""
class Books(netweir.SampleSpider):
    name = "books"
    settings = netweir.Settings(throttle=False)
    start_urls = {start}
    samples = [netweir.Sample(SITE + "/dune", {{"title": "Dune", "price": {price}}})]{more}
"""


def test_a_crawl_learns_and_gives_each_item_once(crawl, site):
    ran = crawl(spider())
    assert sorted(ran.items, key=lambda item: item["title"]) == [
        {"title": name.title(), "price": BOOKS[name], "url": f"{site.url}/{name}"}
        for name in sorted(BOOKS)
    ]
    assert "/cover.jpg" not in site.paths


@pytest.mark.parametrize(
    ("lines", "titles"),
    [
        (['links = "none"', 'start_urls = [SITE + "/emma"]'], ["Emma"]),
        (['links = "none"', "start_urls = []"], ["Dune"]),
        (['links = "patterns"', 'follow_patterns = ["/e"]', 'exclude_patterns = "dd"'], ["Emma"]),
        (['links = "all"', 'follow_patterns = ["/e"]'], ["Dune", "Edda", "Emma"]),
        (["respect_nofollow = False"], ["Dune", "Edda", "Emma", "Hidden"]),
    ],
)
def test_link_modes(crawl, lines, titles):
    assert crawl(spider(*lines)).values("title") == titles


def test_links_stay_on_the_hosts_of_the_start_and_the_samples(crawl, site):
    site["/"] = links("/emma", f"http://localhost:{site.port}/hidden")
    assert crawl(spider(), "--allow-address", "127.0.0.0/8").values("title") == ["Emma"]


def test_it_goes_on_working_when_the_sample_page_has_gone(crawl, project, site):
    crawl(spider())
    kept = json.loads((project.root / "spiders/books.learned.json").read_text())
    assert "price" in kept["layouts"][0]["item"]["fields"][1]["value"]["finders"][0]["xpath"]
    site["/dune"] = Reply("gone", 404)
    site.visits.clear()
    assert crawl(spider('links = "none"', start='[SITE + "/emma"]')).values("price") == ["$7.00"]
    assert site.paths == ["/emma"]


def test_an_edited_sample_is_learned_again_and_an_untouched_one_is_not_lost(crawl, site):
    crawl(spider())
    assert {item["price"] for item in crawl(spider(price="9.5")).items} == {9.5, 7, None}
    site["/dune"] = book("dune", "$11.00")
    site["/film"] = "<article class=film><h2>Alien</h2></article>"
    added = 'samples += [netweir.Sample(SITE + "/film", {"film": "Alien"})]'
    ran = crawl(spider(added, price="9.5", start='[SITE + "/dune", SITE + "/film"]'))
    assert {"film": "Alien", "url": f"{site.url}/film"} in ran.items
    assert {"title": "Dune", "price": 11, "url": f"{site.url}/dune"} in ran.items


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (book("dune", "$9.90"), '"$9.50" is not on the page; the nearest text is "$9.90"'),
        (Reply("gone", 404), "its page has status 404"),
        (Reply("no", 403), "403"),
        (Reply("{}", content_type="application/json"), "neither HTML nor XML"),
    ],
)
def test_a_sample_that_teaches_nothing_fails_the_run(crawl, project, site, page, message):
    site["/dune"] = page
    ran = crawl(spider(), status=1, retries=0)
    assert f"sample {site.url}/dune" in ran.stderr and message in ran.stderr
    assert site.paths == ["/dune"] and not [*project.root.glob("spiders/*.json")]
    assert project.run("fetch", "--spider", "books", f"{site.url}/emma").status == 0


def test_a_damaged_file_is_named_and_left_alone(crawl, project):
    kept = project.root / "spiders/books.learned.json"
    kept.write_text("<<<<<<< HEAD")
    assert "books.learned.json" in crawl(spider(), status=1).stderr
    assert kept.read_text() == "<<<<<<< HEAD"


@pytest.mark.parametrize("lines", [[], ["pipelines = [lambda item, spider: item]"]])
def test_required_fields_and_duplicates(crawl, site, lines):
    ran = crawl(spider(*lines, price='netweir.Mark("$9.50", required=True)'))
    assert ran.values("title") == ["Dune", "Emma"]
    assert "required field price is missing" in ran.stderr
    site["/edda"] = book("emma", "$8.00")
    assert len(crawl(spider(*lines, "drop_duplicates = True")).items) == 3
    ran = crawl(spider(*lines, price='netweir.Mark("$9.50", vary=True)'))
    assert ran.values("title") == ["Dune", "Emma"]
    site["/edda"] = book("emma", "$7.00")
    assert len(crawl(spider(*lines)).items) == 3
    assert len(crawl(spider(*lines, "drop_duplicates = True")).items) == 2


def test_the_sample_is_fetched_as_any_page_is_and_counts_against_no_limit(crawl, site):
    site["/dune"] = redirect("/private")
    site["/private"] = lambda visit: book("dune", visit.headers["X-Price"])
    lines = [
        "class Sign:",
        "    def process_request(self, request, spider): request.headers['X-Price'] = '$9.50'",
        "middlewares = [Sign]",
        "def closed(self, reason): print('CLOSED', reason, file=__import__('sys').stderr)",
    ]
    ran = crawl(spider(*lines, start='[SITE + "/emma"]'), max_pages=1)
    assert ran.values("title") == ["Emma"] and ran.stderr.count("CLOSED") == 1


def test_a_parse_of_its_own_gets_every_page(crawl):
    own = "def parse(self, page): return [{'it': it['title']} for it in self.extract(page)]"
    assert crawl(spider(own)).values("it") == ["Dune", "Edda", "Emma"]


def test_jobs_and_realtime_calls_share_what_was_learned(serve, site):
    daemon = serve(books=spider(start="[]"))
    assert daemon.parse("books", f"{site.url}/emma").ok()["items"][0]["price"] == "$7.00"
    assert site.paths == ["/dune", "/emma"]
    site["/dune"] = Reply("gone", 404)
    job = daemon.crawl("books", start_urls=[f"{site.url}/"])
    assert sorted(item["title"] for item in daemon.items(job["id"])) == ["Edda", "Emma"]
    site.visits.clear()
    assert daemon.parse("books", f"{site.url}/edda").ok()["items"][0]["price"] is None
    assert site.paths == ["/edda"] and "reload" not in daemon.output


def test_what_a_deployed_egg_learned_outlasts_a_restart_and_a_new_version(serve, site):
    scrapyd, egg = Scrapyd(daemon := serve("--allow-deploy")), egg_of(site, books=spider())
    scrapyd.deploy(egg, "1")
    assert len(scrapyd.items("books")) == 3
    site["/dune"] = Reply("gone", 404)
    daemon.stop()
    daemon.start()
    scrapyd.deploy(egg, "2")
    assert sorted(item["title"] for item in scrapyd.items("books")) == ["Edda", "Emma"]


def test_learn_shows_tries_and_writes_a_spider_with_a_contract(project, site):
    args = ["learn", f"{site.url}/dune", "title=Dune", "price=$9.50", "--name", "books"]
    tries = ["--try", f"{site.url}/edda", "--try", site.url]
    assert project.run(*args, "--dry-run").status == 0 and not [*project.root.glob("spiders/*")]
    ran = project.run(*args, *tries)
    assert ran.status == 0, ran.stderr
    assert re.search(r'/edda: 1 item\n  title  "Edda"\n  price  null\n\n.*/: no item', ran.stdout)
    source = (project.root / "spiders/books.py").read_text()
    assert project.run("check").status == 0
    again = project.run(*args)
    assert again.status == 2 and "exists" in again.stderr
    assert (project.root / "spiders/books.py").read_text() == source
    site["/dune"] = book("dune", None, links("/"))
    assert project.run("check").status == 1
    ran = project.run("crawl", "books", "-s", "throttle=False")
    assert ran.values("title") == ["Dune", "Edda", "Emma"]


def test_learn_takes_lists_and_records_and_keeps_text_as_text(project, site):
    odd = 'say """hi""" \\ it\'s {{class}}'
    rows = [(odd, "a"), ("Two", "b"), ("Three", "c")]
    site["/list"] = "<ul>" + "".join(f"<li><b>{a}</b><i>{b}</i></li>" for a, b in rows)
    url = f"{site.url}/list"
    for name, values in [
        ("rows", ["--records", f"the name={odd}", "tag[]=a", "the name=Two", "tag[]=b"]),
        ("one", ["tags=a", "tags=b"]),
    ]:
        assert project.run("learn", url, "--name", name, *values).status == 0
    ran = project.run("crawl", "rows")
    assert [(it["the name"], *it["tag"]) for it in ran.items] == rows
    assert "learned the samples" not in ran.stderr
    assert project.run("crawl", "one").values("tags") == [["a", "b", "c"]]
    assert project.run("check").status == 0


@pytest.mark.parametrize(
    ("value", "status", "message"),
    [("title=Dnue", 1, 'the nearest text is "Dune"'), ("Dune", 2, "FIELD=VALUE"), ("a=", 2, "a=")],
)
def test_learn_writes_nothing_for_a_wrong_value(project, site, value, status, message):
    ran = project.run("learn", f"{site.url}/dune", value)
    assert ran.status == status and message in ran.stderr
    assert not [*project.root.glob("spiders/*")]


def test_the_manual_and_the_example_project_work_on_the_example_shop(project, tmp_path):
    files = partial(SimpleHTTPRequestHandler, directory=ROOT / "spiders-example/site")
    with ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        env = {"PATH": f"{NETWEIR.parent}:{os.environ['PATH']}", "SHOP_URL": f"http://{address}/"}
        page = (ROOT / "docs/samples.md").read_text().replace("127.0.0.1:8000", address)
        for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page, re.M | re.S):
            if language == "sh":
                subprocess.check_call(["sh", "-ec", code], cwd=project.root, env=os.environ | env)
                continue
            ran = project.run("crawl", project.write("example.py", code), "-s", "throttle=False")
            assert len(ran.items) == 9 and all(all(it.values()) for it in ran.items), ran.stderr
        copy = shutil.copytree(ROOT / "spiders-example/spiders", tmp_path / "example/spiders")
        ran = project.run("crawl", "sampled", "--project", copy, env=env)
        server.shutdown()
    assert len(ran.items) == 9 and all(all(it.values()) for it in ran.items), ran.stderr
