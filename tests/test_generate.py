"""`startproject`, `genspider`, `list`, `version` and `completions`."""

import ast
import re
import runpy
import subprocess
import sys

import netweir
import pytest
from support.site import Reply, links

TEMPLATES = ["basic", "crawl", "sitemap", "xmlfeed", "csvfeed"]


@pytest.fixture
def run(project, tmp_path):
    """Runs a command in `tmp_path/new`, which `startproject` has made, and checks its status."""
    assert project.run("startproject", "new", cwd=tmp_path).status == 0

    def run(*args, status=0, cwd=tmp_path / "new"):
        ran = project.run(*args, cwd=cwd)
        assert ran.status == status, ran.stdout + ran.stderr
        assert status != 2 or ran.stderr.count("\n") == 1
        return ran

    run.root = tmp_path / "new"
    return run


def attributes(file):
    """The literal attributes of the file's last class."""
    body = ast.parse(file.read_text()).body[-1].body
    assigned = {line.targets[0].id: line.value for line in body if isinstance(line, ast.Assign)}
    names = assigned.keys() & {"name", "allowed_domains", "start_urls", "sitemap_urls"}
    return {name: ast.literal_eval(assigned[name]) for name in names}


def assert_passes_ruff(folder):
    for command in (["check"], ["check", "--extend-select", "E,F,I,N,W"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache"]
        ran = subprocess.run(ruff, cwd=folder, capture_output=True, text=True, check=False)
        assert ran.returncode == 0, ran.stdout + ran.stderr


def test_a_project_is_a_readme_and_settings_with_the_cache_off(run):
    files = sorted(str(file.relative_to(run.root)) for file in run.root.rglob("*.*"))
    assert files == ["README.md", "spiders/settings.py"]
    settings = run.root / "spiders/settings.py"
    assert "# cache=" in settings.read_text()
    assert runpy.run_path(settings)["SETTINGS"] == netweir.Settings(concurrency=16)
    settings.write_text(settings.read_text().replace("# cache=", "cache="))
    assert runpy.run_path(settings)["SETTINGS"].cache == ".cache"
    assert run("list").stdout == ""


def test_startproject_takes_a_folder_and_writes_over_nothing(run, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/README.md").write_text("mine")
    run("startproject", "shop", "old", cwd=tmp_path)
    assert (tmp_path / "old/README.md").read_text() == "mine"
    (tmp_path / "old/spiders/settings.py").write_text("mine")
    assert "already has" in run("startproject", "old", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "old/spiders/settings.py").read_text() == "mine"


@pytest.mark.parametrize("in_project", [True, False])
@pytest.mark.parametrize(
    ("template", "contracts", "titles"),
    [
        ("basic", 2, ["Home"]),
        ("crawl", 2, ["A", "Home"]),
        ("sitemap", 2, ["A"]),
        ("xmlfeed", 0, ["Dune"]),
        ("csvfeed", 0, ["Emma"]),
    ],
)
def test_a_generated_spider_runs_and_passes_its_contract_and_ruff(
    run, site, tmp_path, template, contracts, titles, in_project
):
    site["/"] = f"<title>Home</title>{links('/a')}"
    site["/a"] = "<title>A</title>"
    site["/robots.txt"] = Reply(f"Sitemap: {site.url}/map.xml", content_type="text/plain")
    for path, xml in {
        "/map.xml": f"<urlset><url><loc>{site.url}/a</loc></url></urlset>",
        "/feed.xml": "<rss><channel><item><title>Dune</title></item></channel></rss>",
    }.items():
        site[path] = Reply(xml, content_type="application/xml")
    site["/feed.csv"] = Reply("title,price\nEmma,3\n", content_type="text/csv")
    cwd, spider = (run.root, "books") if in_project else (tmp_path / "alone", "books.py")
    cwd.mkdir(exist_ok=True)
    run("genspider", "-t", template, "books", f"127.0.0.1:{site.port}", cwd=cwd)
    assert run("crawl", spider, cwd=cwd).values("title") == titles
    assert f"Ran {contracts} contracts" in run("check", spider, cwd=cwd).stdout
    assert_passes_ruff(cwd)


@pytest.mark.parametrize(
    ("template", "given", "start"),
    [
        ("basic", "shop.example", "https://shop.example/"),
        ("crawl", "http://shop.example/all/", "http://shop.example/all/"),
        ("sitemap", "https://shop.example/all/", "https://shop.example/robots.txt"),
        ("sitemap", "shop.example/map.xml.gz", "https://shop.example/map.xml.gz"),
        ("xmlfeed", "shop.example", "https://shop.example/feed.xml"),
        ("csvfeed", "shop.example", "https://shop.example/feed.csv"),
        ("csvfeed", "https://shop.example/", "https://shop.example/"),
    ],
)
def test_a_spider_starts_where_its_domain_or_url_says(run, template, given, start):
    run("genspider", "-t", template, "books", given, cwd=run.root / "spiders")
    found = attributes(run.root / "spiders/books.py")
    assert (found.pop("name"), found.pop("allowed_domains")) == ("books", ["shop.example"])
    assert list(found.values()) == [[start]]


def test_what_is_typed_stays_text_in_the_generated_code(run):
    url = f'https://shop.example/{"long/" * 20}?q=\\N"""\n{{{{class}}}}\'\\'
    run("genspider", "9-lives.example", url)
    [start] = attributes(run.root / "spiders/site_9_lives_example.py")["start_urls"]
    assert start.endswith("?q=%5CN%22%22%22{{class}}%27%5C")
    assert run("list").stdout == "9-lives.example\n"
    assert run("check", "-l").stdout == "9-lives.example\n  * parse\n"
    assert_passes_ruff(run.root)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["json", "shop.example"], "hide the Python module json"),
        (["asyncio", "shop.example", "--force"], "hide the Python module asyncio"),
        (["netweir", "shop.example"], "hide the Python module netweir"),
        (["settings", "shop.example", "--force"], "holds a project's settings"),
        (["../up", "shop.example"], "a name starts with"),
        (['a"b', "shop.example"], "a name starts with"),
        (["books", 'shop"example'], "neither a domain nor a URL"),
        (["books", "ftp://shop.example"], "must start with http"),
        (["books"], "<DOMAIN>"),
        (["-t", "crawls", "books", "shop.example"], "csvfeed"),
    ],
)
def test_a_wrong_genspider_writes_nothing(run, args, message):
    assert message in run("genspider", *args, status=2).stderr
    assert [file.name for file in run.root.rglob("*.py")] == ["settings.py"]


def test_only_force_writes_over_a_file_or_reuses_a_name(run):
    run("genspider", "books", "a.example")
    file = run.root / "spiders/books.py"
    assert "--force" in run("genspider", "books", "b.example", status=2).stderr
    assert "a.example" in file.read_text()
    run("genspider", "books", "b.example", "--force")
    assert "b.example" in file.read_text()
    file.rename(file.with_name("older.py"))
    assert "older.py" in run("genspider", "books", "c.example", status=2).stderr
    run("genspider", "books", "c.example", "--force")
    assert "c.example" in file.read_text()


def test_the_templates_are_listed(run):
    assert [line.split()[0] for line in run("genspider", "-l").stdout.splitlines()] == TEMPLATES


def test_list_names_the_spiders_from_anywhere_and_nothing_else(project, tmp_path):
    project.write("a.py", "print('noise')\nclass Toys(netweir.Spider): name = 'toys'")
    project.write("b.py", "from lib import deep\nclass Unnamed(netweir.Spider): pass")
    inner = project.write("lib/deep.py", "class Hidden(netweir.Spider): pass").parent
    for ran in (
        project.run("list", cwd=inner),
        project.run("list", "--project", project.root, cwd=tmp_path),
    ):
        assert (ran.status, ran.stdout) == (0, "Unnamed\ntoys\n")
    assert project.run("list", cwd=tmp_path).status == 2


def test_a_broken_file_fails_list_but_hides_no_other(project):
    project.write("a.py", "import missing")
    project.write("b.py", "class Toys(netweir.Spider): pass")
    ran = project.run("list")
    assert (ran.status, ran.stdout) == (1, "Toys\n")
    assert "a.py, line 2: ModuleNotFoundError" in ran.stderr


def test_version_has_what_a_bug_report_needs(project):
    assert project.run("version").stdout == f"netweir {netweir.__version__}\n"
    told = project.run("version", "-v").stdout
    for fact in (r"Python +3\.", "Linux", r"rustc 1\.\d+", r"html5ever \d", "chrome .*Chrome/"):
        assert re.search(fact, told), fact


def test_bash_completes_commands_and_options(project):
    script = project.run("completions", "bash").stdout

    def complete(*words):
        line = f"COMP_WORDS=(netweir {' '.join(words)}); COMP_CWORD={len(words)}"
        call = '_netweir netweir "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash"], input=f"{script}\n{line}\n{call}", text=True)

    assert complete("gen") == "genspider\n"
    assert complete("parse", "--cb") == "--cbkwargs\n"
