"""`netweir import-portia`: spiders' settings, and what the command does with files."""

import ast
import itertools
import json
import os
import re
import shutil
import time
import zipfile
from urllib.parse import parse_qs

import netweir
import pytest
from support.build import ROOT
from support.portia import Importer, field, sample, write
from support.site import Reply, links, redirect


def page(title, more=""):
    return f"<div class=book><h1>{title}</h1></div>{more}"


@pytest.fixture
def portia(project, tmp_path):
    return Importer(project, tmp_path / "portia")


@pytest.fixture
def dune(site):
    site["*"] = lambda visit: page(visit.path)
    return sample(f"{site.url}/dune", page("Dune"), field("title", "h1"))


def generated(*fragments):
    fragments = [{"type": kind, "value": value} for kind, value in fragments]
    return {"type": "generated", "url": "ignored", "fragments": fragments}


def test_start_urls_of_each_kind(portia, site, dune):
    lines = f"\ufeff{site.url}/f1\r\n\r\nno URL\n {site.url}/f2"
    site["/feed"] = Reply(lines, content_type="text/plain")
    site["/map.xml"] = f"<urlset><url><loc>{site.url}/mapped</loc></url></urlset>"
    start = ("fixed", f"{site.url}/")
    starts = [
        f"{site.url}/bare",
        f"{site.url}/map.xml",
        {"type": "url", "url": f"{site.url}/typed"},
        {"type": "feed", "url": f"{site.url}/feed"},
        generated(start, ("list", "x y"), ("range", "9-10")),
        generated(start, ("range", "A-B"), ("date", "%Y")),
        generated(start, ("range", "1-b")),
        "file:///page.html",
    ]
    first = [{"type": "start", "url": f"{site.url}/first"}, {"type": "form"}]
    told = portia({"start_urls": starts, "init_requests": first, "comment": "x"}, dune)
    assert all(it in told for it in ("number 7", "'1-b'", "number 8", "'form'", "'comment'"))
    year = time.strftime("%Y")
    assert 'netweir.Now("%Y")' in portia.written()["spiders/shop.py"]
    paths = f"bare typed f1 f2 x9 x10 y9 y10 a{year} b{year} first mapped".split()
    assert portia.crawl().values("title") == sorted(f"/{it}" for it in paths)


def test_the_older_generated_urls(portia, site, dune):
    older = {
        "template": site.url + "/{}/{}",
        "paths": [{"type": "default", "values": ["a"]}, {"type": "range", "values": [0, 20, 10]}],
        "params": [{"name": "q", "type": "options", "values": ["b c", "d&"]}],
        "params_template": [["q", "x"], ["n", 1]],
    }
    by_argument = older | {"params": [{"name": "q", "type": "spider_args", "values": ["q"]}]}
    spider = {"start_urls_type": "generated_urls", "generated_urls": [older, by_argument]}
    assert "'spider_args'" in portia(spider, dune)
    expected = [f"/a/{n}?q={q}&n=1" for n in (0, 10) for q in ("b+c", "d%26")]
    assert portia.crawl().values("title") == expected


def test_a_huge_range_is_never_spelt_out(portia, site, dune):
    huge = generated(("fixed", f"{site.url}/"), ("range", f"1-{10**12}"), ("range", f"0-{10**12}"))
    portia({"start_urls": [huge]}, dune)
    assert len(portia.written()["spiders/shop.py"]) < 2000
    assert len(portia.crawl("-s", "max_items=3").items) == 3


def test_urls_give_their_hosts_without_their_paths():
    from netweir.starts import hosts_of

    urls = netweir.Urls("http://", ["a", "b"], ".test/", range(10**12))
    assert [*itertools.islice(urls, 2)] == ["http://a.test/0", "http://a.test/1"]
    assert hosts_of([urls, netweir.UrlFeed("http://[::1]/x")]) == ["[::1]", "a.test", "b.test"]
    with pytest.raises(ValueError, match="set allowed_domains"):
        hosts_of([netweir.Urls("http://s", range(10**12), ".test/")])
    with pytest.raises(TypeError, match="a part of Urls"):
        netweir.Urls("http://a.test/", 3)


PATTERNS = {"follow_patterns": ["/a"], "exclude_patterns": ["a2"]}


@pytest.mark.parametrize(
    ("spider", "titles"),
    [
        ({"links_to_follow": "none"}, ""),
        ({"links_to_follow": "None "}, ""),
        ({"links_to_follow": "all", **PATTERNS}, "/a1 /a2 /b"),
        ({"links_to_follow": "all", "respect_nofollow": False}, "/a1 /a2 /a3 /b"),
        ({"links_to_follow": "patterns", **PATTERNS}, "/a1"),
        ({"links_to_follow": "auto", **PATTERNS}, "/a1"),
        (PATTERNS | {"allowed_domains": None}, "/a1 /away"),
        (PATTERNS | {"allowed_domains": ["localhost"]}, "/away"),
        ({"exclude_patterns": ["("]}, ""),
    ],
)
def test_link_rules(portia, site, dune, spider, titles):
    away = f"http://localhost:{site.port}/away"
    site["/"] = links("/a1", "/a2", "/b", away) + "<a href=/a3 rel=nofollow>x</a>"
    told = portia({"start_urls": [site.url]} | spider, dune)
    assert ("Not carried" in told) == ("auto" in spider.values() or ["("] in spider.values())
    found = portia.crawl("--allow-address", "127.0.0.0/8", "--allow-address", "::1/128")
    assert found.values("title") == titles.split()


def test_a_login_takes_its_password_from_the_environment(portia, project, site, dune):
    def log_in(visit):
        if parse_qs(visit.body.decode()) == {"user": ["ann"], "pw": ["hunter2"]}:
            return redirect("/home", **{"Set-Cookie": "in=1"})
        return "<form method=post><input name=user><input name=pw type=password></form>"

    site["/login"] = log_in
    site["/own"] = lambda visit: page(visit.headers["Cookie"])
    login = {"type": "login", "loginurl": f"{site.url}/login", "username": "ann"}
    spider = {"start_urls": [f"{site.url}/own"], "init_requests": [login | {"password": "hunter2"}]}
    told = portia(spider, dune)
    assert "SHOP_PASSWORD" in told and "hunter2" not in told + str(portia.written())
    assert project.run("list").stdout == "shop\n"
    unset = project.run("crawl", "shop")
    assert unset.status == 1 and "SHOP_PASSWORD" in unset.stderr
    assert portia.crawl(env={"SHOP_PASSWORD": "hunter2"}).values("title") == ["in=1"]


def test_passwords_in_urls_and_actions_are_moved_too(portia, site, dune):
    secret = site.url.replace("//", "//ann:hunter2@")
    typed = {"type": "set", "selector": "#password", "value": "hunter3"}
    actions = [typed, typed | {"type": "hover"}]
    starts = [f"{secret}/a?password=hunter4&b=1", {"type": "feed", "url": f"{secret}/feed"}]
    spider = {"start_urls": starts, "js_enabled": True, "page_actions": actions}
    told = portia(spider | {"js_disable_patterns": ["."]}, dune | {"url": secret})
    assert "hunter" not in told + str(portia.written()) and "'hover'" in told
    names = re.findall(r"SHOP_PASSWORD\w*", told)
    portia.crawl(env=dict(zip(names, ("hunter3", "hunter2", "hunter4"), strict=True)))
    [visit] = site.visits_to("/a?password=hunter4&b=1")
    assert visit.headers["Authorization"] == "Basic YW5uOmh1bnRlcjI="


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_javascript_its_patterns_and_page_actions(portia, site):
    click = "document.querySelector('h1').textContent = location.pathname"
    site["*"] = page("Plain", f'<button onclick="{click}">Show</button>')
    given = sample(
        f"{site.url}/js", "<p>Wait</p>", field("title", "h1"), rendered_body=page("Dune")
    )
    spider = {
        "start_urls": [f"{site.url}/js1", f"{site.url}/js2"],
        "js_enabled": True,
        "js_enable_patterns": ["/js"],
        "js_disable_patterns": ["js2"],
        "page_actions": [{"type": "click", "selector": "button", "accept": "", "_edited": True}],
    }
    assert "Not carried" not in portia(spider, given)
    assert portia.crawl().values("title") == ["/js1", "Plain"]


def test_text_stays_text_and_names_stay_inside(portia, project, site, tmp_path):
    odd = '"""\'\\\n\r\0\u202e{x}); import os #\\'
    url = f'{site.url}/"""\\N{{?"""\\N{{'
    site["*"] = page("Emma")
    given = sample(url, page("Dune"), field(odd, "h1"), name=f"../../{odd}", scrapes=odd)
    name = '..\\1 "; x.py'
    told = portia(
        {"start_urls": [url], "exclude_patterns": [r"\d'", '"\\\\']}, given, name="x" + name
    )
    assert "its name was" in told and "\0" not in told
    [name] = project.run("list").stdout.split()
    [item] = portia.crawl(name=name).items
    assert (item[odd], item["_type"]) == ("Emma", odd)
    assert project.run("check").status == 0
    assert {it.name for it in tmp_path.iterdir()} == {"shop", "portia"}
    [source] = (text for path, text in portia.written().items() if path.endswith(".py"))
    assert not any(isinstance(it, ast.Name) and it.id == "os" for it in ast.walk(ast.parse(source)))


def test_names_that_would_clash_or_hide_a_module(portia, project, site, dune):
    names = ["a-b", "a.b", "json", "netweir", "settings", "9", "книги"]
    for name in names[1:]:
        write(portia.source, {"start_urls": [site.url]}, dune, name=name)
    portia({"start_urls": [site.url]}, dune, name=names[0])
    assert sorted(project.run("list").stdout.split()) == sorted(names)
    assert portia.crawl(name="json").items


def test_a_zip_gives_what_its_folder_gives(portia, project, site, dune, tmp_path):
    portia({"start_urls": [site.url]}, dune)
    with zipfile.ZipFile(tmp_path / "shop.zip", "w") as archive:
        for file in portia.source.rglob("*.*"):
            archive.write(file, file.relative_to(tmp_path))
        archive.writestr("__MACOSX/portia/spiders/._shop.json", b"\0\5")
        archive.writestr("../spiders/out.json", "{}")
    (tmp_path / "empty").mkdir()
    assert project.run("import-portia", "../shop.zip", cwd=tmp_path / "empty").status == 0
    assert project.run("import-portia", "shop.zip", "--project", "a/b", cwd=tmp_path).status == 0
    for root in ("empty", "a/b"):
        assert {
            it: (tmp_path / root / it).read_text() for it in portia.written()
        } == portia.written()


def test_settings_are_carried_or_named(portia, project, site, dune):
    project.write("settings.py", "SETTINGS = netweir.Settings(user_agent='ours')")
    theirs = "PLUGINS = []\nSLYCLOSE_SPIDER_PERIOD_ITEMS = 7\nSPLASH_PASS = 'hunter2'\n"
    (write(portia.source, {}) / "spiders/settings.py").write_text(theirs)
    told = portia({"start_urls": [site.url]}, dune)
    assert "SPLASH_PASS" in told and "hunter2" not in told and "PLUGINS" not in told
    code = "settings.min_items, settings.user_agent"
    assert project.run("shell", "--spider", "shop", "-c", code).stdout == "(7, 'ours')\n"


def test_an_imported_spider_runs_as_a_job(portia, project, serve, site, dune):
    site["/feed"] = f"{site.url}/a\n"
    portia({"start_urls": [{"type": "feed", "url": f"{site.url}/feed"}]}, dune)
    daemon = serve("--project", project.root)
    assert [it["title"] for it in daemon.items(daemon.crawl("shop")["id"])] == ["/a"]


@pytest.mark.parametrize("file", ["shop.py", "other.py"])
def test_nothing_is_written_over(portia, project, dune, file):
    project.write(file, "class Own(netweir.Spider):\n    name = 'shop'")
    before = portia.written()
    ran = project.run("import-portia", write(write(portia.source, {}, dune), {}, dune, name="a"))
    assert ran.status == 2 and "shop" in ran.stderr and portia.written() == before


@pytest.mark.parametrize(
    ("file", "content", "why"),
    [
        ("items.json", '{"a": ', "line 1, column 7"),
        ("extractors.json", "[]", "must be a JSON object"),
        ("project.json", "[" * 100_000, "nested too deeply"),
        ("spiders/shop.json", '{"init_requests": [{"password": "hunter2"', "not JSON"),
        ("spiders/shop.json", '{"init_requests": {"password": "hunter2"}}', "must be a list"),
        ("spiders/shop/s0.json", "", "not JSON"),
        ("spiders/shop/s0/original_body.html", "\xe9", "not UTF-8"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named_and_nothing_is_written(portia, project, dune, file, content, why):
    write(write(portia.source, {}, dune), {}, dune, name="a")
    (portia.source / file).write_bytes(content.encode("latin-1"))
    ran = project.run("import-portia", portia.source)
    assert ran.status == 1 and file in ran.stderr and why in ran.stderr
    assert "hunter2" not in ran.stderr and not portia.written()


def test_any_member_of_the_wrong_kind_is_told_and_never_a_crash(tmp_path, site, dune):
    from netweir._portia import run

    login = {"type": "login", "loginurl": site.url, "username": "a", "password": "b"}
    older = {"template": site.url + "/{}", "paths": [{"type": "range", "values": [1, 2]}]}
    spider = {"templates": [dune], "init_requests": [login], "follow_patterns": ["a"]}
    spider |= {"start_urls": [generated(("fixed", site.url)), older], "js_enabled": True}
    spider |= {"page_actions": [{"type": "wait", "timeout": 5}], "js_enable_patterns": ["a"]}

    def spoilt(value):
        yield from (None, 7, "x", ["x"], [[]], {"x": "y"})
        if isinstance(value, dict):
            yield from (value | {key: it} for key in value for it in spoilt(value[key]))
        elif isinstance(value, list):
            yield from ([it] for member in value for it in spoilt(member))

    for number, each in enumerate(spoilt(json.loads(json.dumps(spider)))):
        told, failed = run(str(write(tmp_path / "in", each)), str(tmp_path / str(number)), [])
        assert (
            "shop.json" in told
            if failed
            else ast.parse((tmp_path / f"{number}/shop.py").read_text())
        )


def test_a_failed_write_leaves_nothing(portia, project, dune, tmp_path):
    write(write(portia.source, {}, dune, name="a"), {}, dune | {"original_body": page("x" * 9000)})
    ran = project.run("import-portia", portia.source, "--project", "../new", under=LIMITED)
    assert ran.status == 1 and "cannot write" in ran.stderr and not (tmp_path / "new").exists()


LIMITED = ("sh", "-c", 'trap "" XFSZ; ulimit -f 8; exec "$@"', "-")


def test_a_link_out_of_the_project_is_not_read(portia, project, dune, tmp_path):
    stored = write(portia.source, {}, dune) / "spiders/shop/s0/original_body.html"
    os.symlink(stored.rename(tmp_path / "private"), stored)
    ran = project.run("import-portia", portia.source)
    assert ran.status == 1 and "inside the project" in ran.stderr


@pytest.mark.parametrize(
    ("path", "why"),
    [("absent", "cannot read"), ("spiders", "not a Portia"), ("a.zip", "zip"), ("..", "several")],
)
def test_what_is_no_project(project, tmp_path, path, why):
    (project.root / "a.zip").write_text("PK")
    write(tmp_path / "one", {}), write(tmp_path / "two", {})
    ran = project.run("import-portia", path)
    assert ran.status == 2 and why in ran.stderr and ran.stderr.count("\n") == 1


def test_the_example_in_the_docs(crawl, site):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/portia.md").read_text(), re.S)
    for name in ("emma", "dracula"):
        site[f"/books/{name}.html"] = (ROOT / f"spiders-example/site/books/{name}.html").read_text()
    assert crawl(code.replace("http://127.0.0.1:8000", site.url)).values("title") == [
        "Dracula",
        "Emma",
    ]
