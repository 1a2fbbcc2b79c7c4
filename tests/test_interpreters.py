"""Projects that have an interpreter of their own."""

import sysconfig
import venv
from pathlib import Path

from support.build import MODULE_PATH
from support.project import Project, wait_until

SPIDER = """
    import importlib.util, sys

    class Where(netweir.Spider):
        name = "where"
        start_urls = [SITE + "/page/1"]
        settings = netweir.Settings(throttle=False, obey_robots=False)

        def parse(self, page):
            return {"prefix": sys.prefix, "has": bool(importlib.util.find_spec("only_here"))}
"""


def environment(folder, **files):
    """A new virtual environment with these files among its packages. Gives its interpreter."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": folder}))
    for name, text in files.items():
        (packages / name).parent.mkdir(exist_ok=True)
        (packages / name).write_text(text)
    return folder / "bin/python"


def test_each_project_runs_on_its_own_interpreter_and_packages(serve, shop, tmp_path):
    python = environment(tmp_path / "env", **{"built.pth": str(MODULE_PATH), "only_here.py": ""})
    news = Project(tmp_path / "news", shop)
    news.write("where.py", SPIDER)
    daemon = serve("--project", news.root, env={"NETWEIR_PYTHON": f"news={python}"}, where=SPIDER)

    def call(project, spider="where"):
        return daemon.parse(spider, f"{shop.url}/page/1", project=project)

    own = [{"prefix": str(tmp_path / "env"), "has": True}]
    assert call("news").ok()["items"] == own
    assert daemon.items(daemon.crawl("where", project="news")["id"]) == own
    assert not call("shop").ok()["items"][0]["has"]
    news.write("where.py", SPIDER.replace('"where"', '"edited"'))
    wait_until(lambda: call("news", "edited").status == 200)
    assert call("news", "edited").ok()["items"] == own


def test_an_interpreter_without_this_release_is_refused_with_how_to_install_it(project, tmp_path):
    def refusal(flag):
        ran = project.run("serve", "--port", "0", "--python", flag)
        assert ran.stderr.count("\n") == 1, ran.stderr
        return ran.status, ran.stderr

    older = {"netweir/__init__.py": "__version__ = '0.0.1'", "netweir/_process.py": ""}
    for python, cause in [
        (environment(tmp_path / "bare"), "No module named 'netweir'"),
        (environment(tmp_path / "older", **older), "has Netweir 0.0.1, not"),
    ]:
        status, message = refusal(f"shop={python}")
        assert status == 1 and cause in message, message
        assert f"{python} -m pip install SOURCE" in message and "checkout" in message
    for flag, wanted, cause in [
        (f"shop={tmp_path}/none", 1, "cannot run"),
        ("shoe=python3", 2, "there are shop"),
        ("shop=python3,shop=python3", 2, "twice"),
        ("python3", 2, "NAME=EXE"),
    ]:
        status, message = refusal(flag)
        assert status == wanted and cause in message, message
