"""A node on which an egg does not load must not fail the jobs that another could run."""

import pytest
from support.project import wait_until
from support.scrapyd import Scrapyd, egg_of

PICKY = """
    import os
    if os.environ.get("LACKS_A_PACKAGE"):
        import not_installed_here

    class Picky(netweir.Spider):
        name = "picky"
        start_urls = [SITE + "/page"]

        def parse(self, page):
            yield {"url": page.url}
"""


@pytest.mark.postgres_only
def test_its_jobs_are_left_to_a_node_that_loads_it_and_fail_if_there_is_none(cluster, shop):
    shop["/page"] = "page"
    sound = cluster("--allow-deploy", "--node-name", "sound")
    lacking = cluster("--allow-deploy", "--node-name", "lacking", env={"LACKS_A_PACKAGE": "1"})
    sound.post("/drain").ok()
    Scrapyd(sound).deploy(egg_of(shop, picky=PICKY), "1")
    wait_until(lambda: lacking.get("/nodes").ok()["nodes"][1]["projects"])
    jobs = [node.submit("picky") for node in (sound, lacking, lacking)]
    wait_until(lambda: "not_installed_here" in lacking.output)
    assert [one["name"] for one in lacking.get("/spiders").ok()["spiders"]] == ["picky"]
    nodes = lacking.get("/nodes").ok()["nodes"]
    assert [node["projects"] for node in nodes] == [[], ["shop"]]
    sound.call("DELETE", "/drain").ok()
    ended = [sound.wait(job_id) for job_id in jobs]
    assert [(job["state"], job["attempts"]) for job in ended] == [("finished", 1)] * 3

    sound.post("/drain").ok()
    last = sound.submit("picky")
    assert sound.stop() == 0
    assert "not_installed_here" in lacking.wait(last)["error"]
    assert "not_installed_here" in lacking.post("/crawl", {"spider": "picky"}).problem(404)
