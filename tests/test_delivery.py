"""Feeds: a finished crawl's items in files and object storage."""

import gzip
import io
import json
import re
import runpy
import threading
from urllib.parse import unquote

import boto3
import netweir
import pyarrow.parquet
import pytest
from moto.s3.models import S3Backend, s3_backends
from moto.server import ThreadedMotoServer
from support.build import ROOT
from support.project import wait_until
from support.site import Reply
from support.unattended import deliveries, killed, spider

ITEM = {"title": "/one", "variables": []}
KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "sesame", "AWS_REGION": "us-east-1"}
NOISE = """
    import random

    class Noise(netweir.Spider):
        start_urls = [SITE]
        settings = netweir.Settings(feeds=["s3://large/noise.jsonl"], obey_robots=False)

        def parse(self, page):
            for n in range(180):
                yield {"n": n, "noise": random.randbytes(50_000).hex()}
"""


@pytest.fixture
def s3():
    """A client of a server on loopback. Its `env` points Netweir there."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    client = boto3.Session("test", "sesame", None, "us-east-1").client("s3", endpoint_url=endpoint)
    client.env = KEYS | {"AWS_ENDPOINT_URL": endpoint}
    client.read = lambda bucket, key: client.get_object(Bucket=bucket, Key=key)["Body"].read()
    yield client
    server.stop()
    s3_backends.reset()


def lose_bucket(s3, name, site):
    """The bucket is there as a crawl begins, and goes when that first fetches its page."""
    s3.create_bucket(Bucket=name)
    site["/one"] = [lambda _: s3.delete_bucket(Bucket=name) and "<h1>/one</h1>", "<h1>/one</h1>"]


def files(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())


def test_the_webhook_waits_for_feeds_that_are_retried_across_a_crash(serve, project, site, s3):
    feeds = ["s3://late/{project}/{spider}/{time}.parquet", "out/{job}.jsonl.gz"]
    daemon = serve(pages=spider(site, feeds), env=s3.env)
    job = daemon.crawl("pages", id="a", webhook=f"{site.url}/hook")
    bucket, file, hook = deliveries(
        daemon, "a", lambda one: one["attempts"] or one["kind"] != "feed"
    )
    assert (bucket["state"], file["state"], hook["attempts"]) == ("pending", "delivered", 0)
    assert "NoSuchBucket" in bucket["error"]
    assert json.loads(gzip.decompress((project.root / "out/a.jsonl.gz").read_bytes())) == ITEM
    with killed(daemon):
        assert not site.visits_to("/hook")
        s3.create_bucket(Bucket="late")
    done = deliveries(daemon, "a")
    key = f"shop/pages/{job['started_at'].replace(':', '-')}.parquet"
    assert done[0]["target"] == f"s3://late/{key}"
    assert pyarrow.parquet.read_table(io.BytesIO(s3.read("late", key))).to_pylist() == [ITEM]
    [call] = site.visits_to("/hook")
    assert json.loads(call.body)["data"]["deliveries"] == done[:2]
    assert {one["state"] for one in done} == {"delivered"}


def test_a_large_feed_goes_in_parts_and_appears_only_when_whole(serve, s3):
    s3.create_bucket(Bucket="large")
    parts, go_on = [], threading.Event()

    def hold():
        parts.append(None)
        if len(parts) == 2:
            go_on.wait(60)

    upload_part = S3Backend.upload_part
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(S3Backend, "upload_part", lambda *a, **k: hold() or upload_part(*a, **k))
        daemon = serve(noise=NOISE, env=s3.env)
        job = daemon.crawl("Noise")["id"]
        wait_until(lambda: len(parts) == 2)
        assert daemon.get("/healthz").status == 200
        with killed(daemon):
            go_on.set()
            assert s3.list_objects_v2(Bucket="large")["KeyCount"] == 0
        assert deliveries(daemon, job)[0]["state"] == "delivered"
    assert s3.read("large", "noise.jsonl") == daemon.get(f"/jobs/{job}/items").body


def test_only_a_finished_job_replaces_a_good_file(serve, project, site):
    daemon = serve(pages=spider(site, ["out/latest.json"]))
    latest = project.root / "out/latest.json"
    assert (
        daemon.parse("pages", f"{site.url}/one").ok()["items"] and daemon.get("/check").ok()["ok"]
    )
    assert not latest.parent.exists()
    deliveries(daemon, daemon.submit("pages"))
    site["/two"] = [Reply(status=500), "<h1>new</h1>"]
    job = daemon.crawl("pages", args={"path": "/two"})
    assert job["state"] == "failed" and job["deliveries"][0]["state"] == "skipped"
    assert json.loads(latest.read_text()) == [ITEM]
    daemon.post(f"/jobs/{job['id']}/resume").ok()
    daemon.wait(job["id"])
    assert [one["state"] for one in deliveries(daemon, job["id"])] == ["delivered"]
    assert json.loads(latest.read_text())[0]["title"] == "new"
    assert files(latest.parent) == ["latest.json"]


def test_an_undelivered_job_is_kept_and_never_overwrites_a_later_one(serve, project, site):
    daemon = serve("--keep-days", "1", pages=spider(site, ["out/latest.jsonl"]))
    (project.root / "out").write_text("a file in the folder's place")
    site["/broken"] = Reply(status=500)
    old, failed = daemon.crawl("pages")["id"], daemon.crawl("pages", args={"path": "/broken"})["id"]
    with killed(daemon) as db:
        db.execute("UPDATE jobs SET finished_at = 1")
        db.execute("UPDATE deliveries SET attempts = 35 WHERE state = 'pending'")
    assert deliveries(daemon, old)[0]["state"] == "failed"
    with killed(daemon):
        (project.root / "out").unlink()
    wait_until(lambda: daemon.get(f"/jobs/{failed}").status == 404)
    deliveries(daemon, daemon.submit("pages", args={"path": "/new"}))
    [delivery] = daemon.post(f"/jobs/{old}/deliver").ok()["deliveries"]
    assert delivery["state"] == "skipped" and "later job" in delivery["error"]
    assert json.loads((project.root / "out/latest.jsonl").read_text())["title"] == "/new"


def test_a_job_is_not_deleted_from_under_its_feed(serve, project, site):
    daemon = serve(pages=spider(site, ["out/{job}.jsonl"]))
    (project.root / "out").write_text("a file in the folder's place")
    for name in "ab":
        daemon.crawl("pages", id=name)
    assert "force=true" in daemon.call("DELETE", "/jobs/a").problem(409)
    assert daemon.call("DELETE", "/jobs/b?force=true").status == 204
    (project.root / "out").unlink()
    daemon.post("/jobs/a/deliver").ok()
    assert daemon.call("DELETE", "/jobs/a").status == 204
    assert files(project.root / "out") == ["a.jsonl"]


def test_a_feed_has_its_own_items_after_a_later_job_took_the_id(serve, project, site):
    daemon = serve(pages=spider(site, ["out/{time}.jsonl"]))
    out = project.root / "out"
    out.write_text("a file in the folder's place")
    for path in ("/one", "/two"):
        form = f"project=shop&spider=pages&jobid=daily&path={path}"
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        assert daemon.post("/schedule.json", form, kind).ok()["status"] == "ok"
        daemon.wait("daily")
    out.unlink()
    wait_until(lambda: len([*out.glob("*.jsonl")]) == 2)
    titles = [json.loads(file.read_text())["title"] for file in sorted(out.glob("*.jsonl"))]
    assert titles == ["/one", "/two"]


def test_the_command_delivers_or_says_where_the_items_are(project, shop, s3, tmp_path):
    project.write("pages.py", spider(shop, ["out/{spider}.csv", "s3://command/{spider}.xml.gz"]))
    spools = tmp_path / "spools"
    spools.mkdir()
    options = {"env": s3.env | {"TMPDIR": str(spools)}, "cwd": project.root / "spiders"}
    lose_bucket(s3, "command", shop)
    ran = project.run("crawl", "pages", **options)
    [spool] = spools.iterdir()
    assert ran.status == 1 and "NoSuchBucket" in ran.stderr and str(spool) in ran.stderr
    assert json.loads(spool.read_text()) == ITEM
    spool.unlink()

    s3.create_bucket(Bucket="command")
    ran = project.run("crawl", "pages", **options)
    assert (ran.status, ran.stdout) == (0, "") and "wrote s3://command/pages.xml.gz" in ran.stderr
    assert b"<title>/one</title>" in gzip.decompress(s3.read("command", "pages.xml.gz"))

    shop["/one"] = Reply("<h1>Sorry</h1>", 403)
    ran = project.run("crawl", "pages", **options)
    assert ran.status == 1 and "no feed was written" in ran.stderr
    assert (project.root / "out/pages.csv").read_text() == "title,variables\n/one,[]\n"
    assert files(project.root / "out") == ["pages.csv"] and not files(spools)


def test_google_and_azure_are_configured_as_the_docs_say(project, shop, other_site):
    other_site["*"] = Reply(headers={"ETag": '"1"'})
    account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
    account |= {"gcs_base_url": other_site.url, "disable_oauth": True}
    (project.root / "key.json").write_text(json.dumps(account))
    env = {
        "GOOGLE_SERVICE_ACCOUNT": "key.json",
        "AZURE_STORAGE_ACCOUNT_NAME": "me",
        "AZURE_STORAGE_ACCOUNT_KEY": "c2VzYW1l",
        "AZURE_STORAGE_ENDPOINT": other_site.url,
    }
    project.write("pages.py", spider(shop, ["gs://google/a.jsonl", "az://azure/a.jsonl"]))
    ran = project.run("crawl", "pages", env=env)
    assert ran.status == 0, ran.stderr
    puts = [visit for visit in other_site.visits if visit.method == "PUT"]
    assert [(unquote(put.path), json.loads(put.body)) for put in puts] == [
        ("/google/a.jsonl", ITEM),
        ("/azure/a.jsonl", ITEM),
    ]
    assert puts[1].headers["Authorization"].startswith("SharedKey me:")


def test_a_checkpoint_keeps_a_crawl_until_it_is_delivered(project, shop, s3):
    project.write("pages.py", spider(shop, ["s3://resumed/a.jsonl"]))
    command = ["crawl", "pages", "-s", "checkpoint=state"]
    lose_bucket(s3, "resumed", shop)
    assert project.run(*command, env=s3.env).status == 1
    s3.create_bucket(Bucket="resumed")
    assert project.run(*command, env=s3.env).status == 0
    assert json.loads(s3.read("resumed", "a.jsonl")) == ITEM and shop.paths == ["/one"]


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        ("out/items.txt", "must end in"),
        ("out/{name}.csv", "{spider}"),
        ("out/%(time)s.csv", "{time}"),
        ("ftp://a.test/a.csv", "s3://"),
        ("s3:/bucket/a.csv", "two slashes"),
        ("s3://{job}/a.csv", "must name a bucket"),
        ("s3://bucket/../a.csv", ".."),
        ("s3://key:ses/ame@bucket/a.csv", "credentials"),
        ("spiders/pages.py/a.csv", "cannot write"),
    ],
)
def test_a_wrong_feed_is_refused_before_the_crawl(project, site, feed, cause):
    project.write("pages.py", spider(site))
    env = KEYS | {"AWS_ENDPOINT_URL": site.url}
    ran = project.run("crawl", "pages", "-s", f"feeds={feed}", env=env)
    assert ran.status == 2 and cause in ran.stderr and "ses/ame" not in ran.stderr
    assert not site.visits


def test_a_missing_bucket_is_refused_before_the_crawl(project, shop, s3):
    project.write("pages.py", spider(shop, ["s3://misspelt/a.jsonl"]))
    ran = project.run("crawl", "pages", env=s3.env)
    assert ran.status == 2 and "NoSuchBucket" in ran.stderr and not shop.visits


@pytest.mark.parametrize(("code", "status"), [("InvalidAccessKeyId", 2), ("AccessDenied", 0)])
def test_wrong_keys_are_refused_and_keys_that_only_write_are_not(
    project, shop, other_site, code, status
):
    refusal = Reply(f"<Error><Code>{code}</Code></Error>", 403)
    other_site["*"] = lambda it: Reply(headers={"ETag": '"1"'}) if it.method == "PUT" else refusal
    project.write("pages.py", spider(shop, ["s3://bucket/a.jsonl"]))
    ran = project.run("crawl", "pages", env=KEYS | {"AWS_ENDPOINT_URL": other_site.url})
    assert (ran.status, code in ran.stderr, not shop.visits) == (status, *[status == 2] * 2)


@pytest.mark.parametrize("setting", ['feeds=["a.json"]', 'checkpoint="saved"'])
def test_a_setting_that_the_constructor_sets_too_late_is_refused(crawl, site, setting):
    source = f"""
        class Late(netweir.Spider):
            start_urls = [SITE]
            def __init__(self):
                self.settings = netweir.Settings({setting})
    """
    assert "constructor cannot change it" in crawl(source, status=1).stderr and not site.visits


def test_one_feed_outside_a_list_is_told_how_to_be_written():
    with pytest.raises(ValueError, match=r"feeds must be a list, even of one .* square brackets"):
        netweir.Settings(feeds="a.json")


def test_the_example_in_the_docs_works_from_a_script(project, site, capfd):
    site["/"] = "<h3><a>Dune</a></h3>"
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/delivery.md").read_text(), re.S)
    code = code.replace("http://127.0.0.1:8000", site.url) + "Titles.run()"
    runpy.run_path(project.write("titles.py", code), run_name="titles")
    [table] = (project.root / "out/titles").iterdir()
    assert pyarrow.parquet.read_table(table).to_pylist() == [{"title": "Dune"}]
    assert (project.root / "out/latest.jsonl.gz").exists() and not capfd.readouterr().out


def test_a_feed_that_is_forbidden_is_soon_given_up_and_its_webhook_says_so(serve, site, other_site):
    other_site["*"] = Reply("<Error><Code>InvalidAccessKeyId</Code></Error>", 403)
    env = KEYS | {"AWS_ENDPOINT_URL": other_site.url}
    daemon = serve(pages=spider(site, ["s3://closed/a.jsonl"]), env=env)
    daemon.crawl("pages", id="a", webhook=f"{site.url}/hook")
    [call] = wait_until(lambda: site.visits_to("/hook"))
    [feed] = json.loads(call.body)["data"]["deliveries"]
    assert (feed["state"], feed["attempts"]) == ("failed", 3)
    assert "InvalidAccessKeyId" in feed["error"]
    other_site["*"] = Reply(headers={"ETag": '"1"'})
    daemon.post("/jobs/a/deliver").ok()
    assert {one["state"] for one in deliveries(daemon, "a")} == {"delivered"}


def test_a_job_tells_of_wrong_keys_while_it_runs_and_not_of_an_outage(serve, site, other_site):
    go_on = threading.Event()
    site["/one"] = lambda _: go_on.wait(60) and "<h1>/one</h1>"
    other_site["/down/a.jsonl"] = Reply(status=503)
    other_site["/closed/a.jsonl"] = Reply("<Error><Code>InvalidAccessKeyId</Code></Error>", 403)
    source = spider(site, ["s3://down/a.jsonl", "s3://closed/a.jsonl"])
    source = source.replace("retries=0", "retries=0, timeout=90")
    daemon = serve(pages=source, env=KEYS | {"AWS_ENDPOINT_URL": other_site.url})
    job = daemon.submit("pages")
    wait_until(lambda: "s3://closed/a.jsonl cannot be written" in daemon.log(job), 50)
    assert "InvalidAccessKeyId" in daemon.output and "s3://down" not in daemon.log(job)
    assert daemon.job(job)["state"] == "running" and other_site.visits_to("/down/a.jsonl")
    go_on.set()
    assert daemon.wait(job)["state"] == "finished" and daemon.items(job) == [ITEM]
