"""What the sample editor will fetch, open and write, whatever its caller sends."""

import ast
import re
from pathlib import Path

import pytest
from support.editor import LOOPBACK, ask, opened, sample, stock
from support.members import PASSWORD, Members
from support.scrapyd import Scrapyd, egg_of


@pytest.fixture
def daemon(serve, project, site):
    stock(site)
    return serve("--project", project.root, *LOOPBACK)


@pytest.fixture
def draft(site):
    return {"name": "books", "samples": [sample(f"{site.url}/books/emma", title="Emma")]}


def save(daemon, draft, replaces=None, **changes):
    return ask(daemon, "save", draft | changes, {"replaces": replaces})


def files(project):
    return sorted(file.name for file in (project.root / "spiders").iterdir())


def test_text_stays_text_in_the_file_and_comes_back(daemon, project, site, draft):
    text = "a\"\"\" ''' \\ {{x}} \\N{BOX} </script> &amp; \x07 \"+__import__('os').abort()+\""
    site["/odd"] = f"<h1>{text.replace('&', '&amp;').replace('<', '&lt;')}</h1>"
    field = f"{text}\n\r\u2028# coding: utf-7"
    draft |= {"samples": [sample(f"{site.url}/odd", **{field: text})], "links": "patterns"}
    draft["exclude_patterns"] = ["\\d\"'\n"]
    assert save(daemon, draft).ok()["error"] is None
    tree = ast.parse((project.root / "spiders/books.py").read_text())
    calls = [ast.unparse(it.func) for it in ast.walk(tree) if isinstance(it, ast.Call)]
    assert calls == ["netweir.Sample"]
    assert daemon.items(daemon.crawl("books")["id"]) == [{field: text, "url": f"{site.url}/odd"}]
    again = opened(daemon, "books")
    assert again["lost"] == [] and again["draft"]["exclude_patterns"] == draft["exclude_patterns"]
    assert again["draft"]["samples"][0]["given"]["group"][0][0] == field

    code = {"value": "exit()", "is_number": True}
    draft["samples"] = [sample(site.url, title=code)]
    assert '"title": "exit()"' in ask(daemon, "review", draft, None).ok()["source"]


def test_a_wrong_draft_is_refused_with_its_cause(daemon, project, site, draft):
    emma = f"{site.url}/books/emma"
    for changes, status, cause in [
        ({"name": "../books"}, 400, "a name starts with"),
        ({"name": "json"}, 400, "would hide the Python module json"),
        ({"name": "netweir"}, 400, "would hide"),
        ({"name": "settings"}, 409, "holds a project's settings"),
        ({"samples": []}, 400, "no sample yet"),
        ({"samples": draft["samples"] * 31}, 400, "at most 30 samples"),
        ({"samples": [sample(emma, title="Emmma")]}, 400, "is not on the page"),
        ({"samples": [sample(emma, title={"value": "Emma", "exact": True})]}, 400, "exact=True"),
        ({"links": "patterns", "follow_patterns": ["(books"]}, 400, "(books"),
        ({"start_urls": ["file:///etc/hostname"]}, 400, "must start with http"),
        ({"start_urls": [site.url.replace("//", "//ann:pin@")]}, 400, "password in it"),
        ({"allowed_domains": ["localhost"]}, 400, "unknown field"),
    ]:
        assert cause in save(daemon, draft, **changes).problem(status), changes
    assert files(project) == []


def test_only_the_opened_file_is_replaced_and_only_if_nothing_is_lost(daemon, project, draft):
    project.write("helpers.py", "")
    (project.root / "spiders/kept.learned.json").write_text("{}")
    assert "helpers.py exists" in save(daemon, draft, name="helpers").problem(409)
    assert "kept.learned.json exists" in save(daemon, draft, name="kept").problem(409)
    file = project.root / "spiders/books.py"
    first = save(daemon, draft).ok()["version"]
    assert "books.py exists" in save(daemon, draft).problem(409)
    second = save(daemon, draft, first, links="none").ok()["version"]
    assert "has changed" in save(daemon, draft, first).problem(409)

    plain = file.read_text()
    for extra, lost in [
        ("    # Ann's\n", "the comment on line"),
        ("    def closed(self, reason): pass\n", "closed"),
        ("    settings = netweir.Settings(max_items=1)\n", "settings"),
        ("    start_urls = [str(1)]\n", "start_urls"),
        ("LIMIT = 1\n", "line"),
    ]:
        file.write_text(plain + extra)
        assert "has changed" in save(daemon, draft, second).problem(409)
        reading = opened(daemon, "books")
        assert lost in reading["lost"][0] and reading["draft"]["samples"]
        assert "would lose" in save(daemon, draft, reading["version"]).problem(409)
        assert file.read_text() == plain + extra

    respelt = "\ufeff" + plain.replace('"', "'").replace("BooksSpider", "Mine")
    file.write_text(respelt, newline="\r\n")
    save(daemon, draft, opened(daemon, "books")["version"]).ok()
    assert "class Mine(" in file.read_text()


def test_opening_runs_none_of_the_file_and_shows_no_password(serve, project, site, tmp_path):
    runs = tmp_path / "runs"
    daemon = serve(
        club=f"""
        open({str(runs)!r}, "a").write("x")
        class Club(netweir.SampleSpider):
            name = "club"
            login = netweir.Login({site.url!r}, "ann", "sesame")
            samples = [netweir.Sample({site.url!r}, {{"n": 7.5, "all": [{{"by": None}}]}})]
        class Plain(netweir.Spider):
            name = "plain"
        """
    )
    daemon.get("/spiders").ok()
    reading = opened(daemon, "club")
    assert "the source of its password" in reading["lost"] and "sesame" not in str(reading)
    assert reading["draft"]["login"]["username"] == "ann" and runs.read_text() == "x"
    assert b"the editor cannot open" in daemon.get("/ui/editor", spider="plain").body


def test_an_address_must_be_public_or_allowed(serve, project, site, draft):
    daemon = serve("--project", project.root)
    for options in [{}, {"browser": True}]:
        refusal = ask(daemon, "page", options, {"url": site.url}).problem(403)
        assert "--allow-address" in refusal and "allowed_domains" not in refusal
    assert "loopback" in save(daemon, draft).problem(403)
    stored = [draft["samples"][0] | {"html": "<h1>Emma</h1>"}]
    assert "loopback" in save(daemon, draft, samples=stored).problem(403)
    assert site.visits == [] and files(project) == []


def test_a_saved_name_is_judged_by_what_it_resolves_to(serve, project, site):
    names = re.findall(r"^127\.0\.0\.1\s+([^#\n]*)", Path("/etc/hosts").read_text(), re.MULTILINE)
    names = [name for name in " ".join(names).split() if not name.endswith("localhost")]
    if not names:
        pytest.skip("/etc/hosts has no other name for 127.0.0.1")
    stored = sample(f"http://{names[0]}:{site.port}/", title="Emma") | {"html": "<h1>Emma</h1>"}
    refusal = save(serve("--project", project.root), {"name": "books", "samples": [stored]})
    assert "is a loopback address" in refusal.problem(403) and files(project) == []


def test_every_address_of_a_saved_name_must_be_allowed(daemon, project, site, draft):
    start = f"http://localhost:{site.port}/"
    assert "localhost (::1)" in save(daemon, draft, start_urls=[start]).problem(403)
    assert files(project) == []


def test_a_password_goes_only_to_the_origin_that_its_variable_names(
    serve, project, site, other_site
):
    Members(site), Members(other_site)
    env = {f"NETWEIR_PASSWORD_127_0_0_1_{site.port}": PASSWORD}
    daemon = serve("--project", project.root, *LOOPBACK, env=env)
    login = {"url": f"{site.url}/login", "username": "ann@shop.test"}
    draft = {"name": "club", "login": login, "samples": [sample(f"{site.url}/a", title="/a")]}

    elsewhere = {"login": login | {"url": f"{other_site.url}/login"}}
    refusal = ask(daemon, "page", elsewhere, {"url": other_site.url}).problem(400)
    assert f"NETWEIR_PASSWORD_127_0_0_1_{other_site.port}" in refusal
    assert "unknown field" in save(daemon, draft, login=login | {"variable": "HOME"}).problem(400)
    assert "not on the site" in save(daemon, draft, start_urls=[other_site.url]).problem(403)
    assert other_site.visits == []
    save(daemon, draft).ok()

    # A review looks nothing up.
    for url, variable in {
        "https://my.shop.example/in": "MY_SHOP_EXAMPLE",
        "https://my-shop.example": "MY__SHOP_EXAMPLE",
        "http://my.shop.example": "MY_SHOP_EXAMPLE_80",
        "https://my.shop.example:8443": "MY_SHOP_EXAMPLE_8443___TLS",
        "http://my.shop.example:8443": "MY_SHOP_EXAMPLE_8443",
    }.items():
        review = ask(daemon, "review", {"login": {"url": url}}, None).ok()
        assert review["password"] == [f"NETWEIR_PASSWORD_{variable}", False]
    for url in ["https://my_shop.example", "https://my..shop.example", "https://my-.shop.example"]:
        assert "no ordinary name" in ask(daemon, "review", {"login": {"url": url}}, None).problem(
            400
        )


def test_an_egg_and_a_read_only_folder_are_refused(serve, project, site, draft):
    stock(site)
    daemon = serve("--project", project.root, "--allow-deploy", *LOOPBACK)
    folder = project.root / "spiders"
    folder.chmod(0o555)
    assert "its folder is read-only" in save(daemon, draft).problem(409)
    folder.chmod(0o755)
    Scrapyd(daemon).deploy(egg_of(site, one="class One(netweir.Spider): name = 'one'"), "1")
    assert "is a deployed egg" in save(daemon, draft).problem(409)
    assert b"is a deployed egg" in daemon.get("/ui/editor").body and files(project) == []


def test_every_option_of_a_mark_outlasts_a_save(serve, project, site):
    stock(site)
    mark = 'netweir.Mark("£7.50", css="td", type="price", extractors=[r"\\d+"], shared=True)'
    (project.root / "spiders/books.py").write_text(
        "import netweir\nclass Books(netweir.SampleSpider):\n  name = 'books'\n"
        f"  samples = [netweir.Sample('{site.url}/books/emma', {{'a': {mark}, 'b': {{'c': 7.5}}}})]"
    )
    daemon = serve("--project", project.root, *LOOPBACK)
    before = opened(daemon, "books")
    save(daemon, before["draft"], before["version"]).ok()
    assert opened(daemon, "books")["draft"] == before["draft"]


def test_a_saved_spider_reaches_only_what_is_allowed_when_it_runs(
    daemon, serve, project, site, draft
):
    save(daemon, draft, start_urls=[site.url]).ok()
    assert daemon.crawl("books")["state"] == "finished"
    stricter = serve("--project", project.root)
    site.visits.clear()
    assert "loopback address" in stricter.crawl("books")["error"]
    stricter.parse("books", site.url).problem(403)
    assert not site.visits
    assert project.run("crawl", "books", "-s", "throttle=False").items
