"""Following a job: `follow=true` and `/events`."""

import http.client
import json
import threading
from contextlib import closing

import pytest
from support.project import wait_until

SPIDERS = """
    import atexit, os, time

    class Steps(netweir.Spider):
        name = "steps"
        start_urls = [SITE + "/page/0"]
        settings = netweir.Settings(throttle=False, obey_robots=False)

        def parse(self, page):
            atexit.register(lambda: time.sleep(0.2) or print("goodbye"))
            self.logger.info("one\\rdata: forged\\n\\nevent: end")
            yield {"n": 0}
            yield {"n": 1, "text": "two\\nlines"}
            yield page.follow("/gate", callback=self.rest)

        def rest(self, page):
            yield {"n": 2}
            yield {"n": 3}

    class Floods(Steps):
        name = "floods"

        def parse(self, page):
            for n in range(2000):
                yield {"n": n, "text": "x" * 100_000}
"""


@pytest.fixture
def daemon(serve):
    return serve(spiders=SPIDERS)


@pytest.fixture
def gate(shop):
    """Holds the job half-way until it is set."""
    gate = threading.Event()
    shop["/gate"] = lambda _: gate.wait() and "open"
    yield gate
    gate.set()


def tail(daemon, path, headers=None):
    response = daemon.send("GET", path, None, headers).getresponse()
    assert response.status == 200
    return response


def numbers(lines):
    return [json.loads(line)["n"] for line in lines]


def events(response):
    fields = {}
    for line in response:
        if line != b"\n":
            name, _, value = line.decode().removesuffix("\n").partition(": ")
            assert name not in fields and "\r" not in value
            fields[name] = value
        elif "event" in fields:
            yield fields
            fields = {}


def data(events, name):
    return [event["data"] for event in events if event["event"] == name]


def test_items_come_as_they_are_stored_through_a_pause_until_the_end(daemon, gate):
    daemon.post("/drain").ok()
    job = f"/jobs/{daemon.submit('steps')}"
    whole, first, last = (
        tail(daemon, f"{job}/items?follow=true{stretch}")
        for stretch in ("", "&limit=1", "&offset=3")
    )
    daemon.call("DELETE", "/drain").ok()
    assert numbers([whole.readline(), whole.readline()]) == [0, 1]
    assert numbers(first) == [0]
    daemon.post(f"{job}/pause").ok()
    gate.set()
    daemon.post(f"{job}/resume").ok()
    assert (numbers(whole), numbers(last)) == ([2, 3], [3])
    assert numbers(tail(daemon, f"{job}/items?follow=true")) == [0, 1, 2, 3]
    assert "at most" in daemon.get(f"{job}/items", offset=2**63).problem(400)


def test_a_followed_log_is_whole_with_what_exit_hooks_print(daemon, gate):
    job_id = daemon.submit("steps")
    log = tail(daemon, f"/jobs/{job_id}/log?follow=true")
    first = log.readline()
    gate.set()
    text = (first + log.read()).decode()
    assert text == daemon.log(job_id) and text.endswith("goodbye\n")


def test_so_is_a_log_that_is_followed_on_another_node(cluster, gate):
    other, runner = cluster(spiders=SPIDERS), cluster(spiders=SPIDERS)
    other.post("/drain").ok()
    job_id = runner.submit("steps")
    log = tail(other, f"/jobs/{job_id}/log?follow=true")
    gate.set()
    assert log.read().endswith(b"goodbye\n")


@pytest.mark.parametrize("cut", ["stop", "delete"])
def test_a_tail_that_is_cut_short_does_not_pass_for_whole(daemon, gate, cut):
    job = f"/jobs/{daemon.submit('steps')}"
    items, stream = tail(daemon, f"{job}/items?follow=true"), tail(daemon, f"{job}/events")
    items.readline()
    if cut == "stop":
        assert daemon.stop() == 0
    else:
        daemon.post(f"{job}/pause").ok()
        assert daemon.call("DELETE", job).status == 204
    with pytest.raises(http.client.IncompleteRead):
        items.read()
    assert not data(events(stream), "end")


def test_events_tell_all_and_go_on_after_any_of_them(daemon, gate):
    daemon.post("/drain").ok()
    job_id = daemon.submit("steps")
    path = f"/jobs/{job_id}/events"
    response = tail(daemon, path)
    assert response.headers["Content-Type"] == "text/event-stream"
    daemon.call("DELETE", "/drain").ok()
    seen = []
    for event in events(response):
        seen.append(event)
        if event["event"] == "stats" and json.loads(event["data"])["items"] == 2:
            gate.set()
    job = daemon.job(job_id)
    states = [json.loads(each)["state"] for each in data(seen, "state")]
    assert states == ["pending", "running", "finished"] and data(seen, "end") == ["finished"]
    assert json.loads(data(seen, "stats")[-1]) == job["stats"]
    assert [json.loads(each) for each in data(seen, "item")] == daemon.items(job_id)
    assert data(seen, "log") == daemon.log(job_id).splitlines()
    for at, event in enumerate(seen[:-1]):
        rest = list(events(tail(daemon, path, {"Last-Event-ID": event["id"]})))
        assert json.loads(rest[0]["data"]) == job and rest[-1] == seen[-1]
        for name in ("item", "log"):
            assert data(rest, name) == data(seen[at + 1 :], name)
    assert daemon.get(path, {"Last-Event-ID": seen[-1]["id"]}).status == 204
    assert "Last-Event-ID" in daemon.get(path, {"Last-Event-ID": "seven"}).problem(400)


def test_an_idle_tail_sleeps_and_goes_when_its_reader_does(daemon):
    daemon.post("/drain").ok()
    job = f"/jobs/{daemon.submit('steps')}"
    before = daemon.sockets
    readers = [daemon.send("GET", job + part) for part in ("/items?follow=true", "/events") * 10]
    replies = [reader.getresponse() for reader in readers]
    daemon.get(job, wait=0.5).ok()
    wakes = daemon.status("voluntary_ctxt_switches")
    daemon.get(job, wait=2).ok()
    assert daemon.status("voluntary_ctxt_switches") - wakes < 30
    for each in readers + replies:
        each.close()
    wait_until(lambda: daemon.sockets <= before)


def test_readers_who_stop_reading_cost_little_and_lose_nothing(daemon):
    daemon.post("/drain").ok()
    job_id = daemon.submit("floods")
    items = [tail(daemon, f"/jobs/{job_id}/items?follow=true") for _ in range(2)]
    with closing(tail(daemon, f"/jobs/{job_id}/events")):
        before = daemon.status("VmRSS")
        daemon.call("DELETE", "/drain").ok()
        assert daemon.wait(job_id)["stats"]["items"] == 2000
        # Each of the three is 200 MB behind.
        assert daemon.status("VmHWM") - before < 100_000
    assert numbers(items[0]) == list(range(2000))
