"""Webhooks: every ending is announced, signed, and tried until it arrives."""

import base64
import json
import subprocess

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from support.build import NETWEIR
from support.project import wait_until
from support.site import Reply, redirect
from support.unattended import deliveries, killed, spider

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes that are secret").decode()


@pytest.fixture
def receiver(other_site):
    other_site["*"] = ""
    return other_site


def test_each_way_to_end_is_announced_and_signed(serve, site, receiver):
    env = {"NETWEIR_WEBHOOK_SECRET": SECRET}
    dies = """
        import os
        class Dies(netweir.Spider):
            def start(self):
                os._exit(3)
    """
    daemon = serve("--webhook", f"{receiver.url}/all", env=env, pages=spider(site), dies=dies)
    site["/broken"] = Reply(status=500)
    daemon.submit("pages", id="good", webhook=f"{receiver.url}/own")
    daemon.submit("pages", id="bad", args={"path": "/broken"})
    daemon.submit("Dies", id="crashed")
    daemon.submit("pages", id="waiting", run_at="2099-01-01T00:00:00Z")
    daemon.submit("pages", id="running", args={"path": "/stall"})
    wait_until(lambda: "/stall" in site.paths)
    for job in "waiting", "running", "waiting":
        daemon.post(f"/jobs/{job}/cancel").ok()
    for job in "good", "bad", "crashed", "waiting", "running":
        [delivery] = deliveries(daemon, job)
        assert (delivery["state"], delivery["attempts"]) == ("delivered", 1)
    calls = {}
    for visit in receiver.visits:
        message = Webhook(SECRET).verify(visit.body, dict(visit.headers))
        assert message["data"] == daemon.job(message["data"]["id"]) | {"deliveries": []}
        calls[message["data"]["id"]] = (visit.path, message["type"])
    assert len(receiver.visits) == 5 and calls == {
        "good": ("/own", "job.finished"),
        "bad": ("/all", "job.failed"),
        "crashed": ("/all", "job.failed"),
        "waiting": ("/all", "job.cancelled"),
        "running": ("/all", "job.cancelled"),
    }
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(visit.body + b" ", dict(visit.headers))
    assert daemon.items("good")[0]["variables"] == []


def test_attempts_back_off_and_outlast_a_crash_and_keep_days(serve, site, receiver):
    daemon = serve("--keep-days", "1", pages=spider(site))
    receiver["/hook"] = Reply(status=503)
    url = f"http://me:sesame@127.0.0.1:{receiver.port}/hook?code=sesame"
    job, plain = daemon.submit("pages", webhook=url), daemon.crawl("pages")["id"]
    [delivery] = deliveries(daemon, job, lambda one: one["attempts"] >= 2)
    assert delivery["target"] == f"{receiver.url}/hook?code=***" and "503" in delivery["error"]
    assert receiver.visits[1].time - receiver.visits[0].time >= 1
    assert "sesame" not in daemon.output
    with killed(daemon) as db:
        db.execute("UPDATE jobs SET finished_at = 1")
    wait_until(lambda: daemon.get(f"/jobs/{plain}").status == 404)
    receiver["/hook"] = ""
    assert deliveries(daemon, job)[0]["state"] == "delivered"
    assert len({(visit.headers["webhook-id"], visit.body) for visit in receiver.visits}) == 1
    assert receiver.visits[0].headers["Authorization"].startswith("Basic ")
    assert "webhook-signature" not in receiver.visits[0].headers


def test_no_redirect_is_followed_and_a_failed_webhook_can_be_sent_again(serve, site, receiver):
    daemon = serve(pages=spider(site))
    receiver["/hook"] = [redirect("/elsewhere", 307), Reply(status=410), ""]
    job = daemon.submit("pages", webhook=f"{receiver.url}/hook")
    [delivery] = deliveries(daemon, job)
    assert (delivery["state"], delivery["attempts"]) == ("failed", 2)
    daemon.post(f"/jobs/{job}/deliver").ok()
    assert [one["state"] for one in deliveries(daemon, job)] == ["delivered"]
    assert receiver.paths == ["/hook"] * 3


def test_a_resumed_job_announces_each_of_its_endings(serve, site, receiver):
    daemon = serve("--webhook", receiver.url, pages=spider(site))
    site["/one"] = [Reply(status=500), "<h1>Dune</h1>"]
    job = daemon.crawl("pages")["id"]
    daemon.post(f"/jobs/{job}/resume").ok()
    wait_until(lambda: len(receiver.visits) == 2)
    ends = {json.loads(visit.body)["data"]["state"] for visit in receiver.visits}
    assert ends == {"failed", "finished"}


def test_a_receiver_that_never_answers_holds_up_nothing_else(serve, site):
    daemon = serve(pages=spider(site))
    for _ in range(80):
        job = daemon.submit("pages", run_at="2099-01-01T00:00:00Z", webhook=f"{site.url}/stall")
        daemon.post(f"/jobs/{job}/cancel").ok()
    assert deliveries(daemon, daemon.submit("pages", webhook=f"{site.url}/hook"))[0]["delivered_at"]
    assert daemon.job(job)["deliveries"][0]["attempts"] == 0
    assert daemon.stop() == 0


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--webhook", "me:sesame@a.test/hook"], {}, "must be a URL"),
        ([], {"NETWEIR_WEBHOOK_SECRET": "open sesame!"}, "base64"),
    ],
)
def test_a_wrong_webhook_or_secret_stops_the_start(project, flags, env, cause):
    ran = project.run("serve", "--port", "0", *flags, env=env)
    assert ran.status == 2 and cause in ran.stderr and "sesame" not in ran.stderr


def test_help_shows_no_webhook():
    env = {"NETWEIR_WEBHOOK": "http://a.test/sesame"}
    assert b"sesame" not in subprocess.check_output([NETWEIR, "serve", "--help"], env=env)
