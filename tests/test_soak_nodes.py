"""Nodes are killed and frozen, and the database restarts, and the stored items are still the truth.

`make soak` runs 200 rounds. Each round's number is its random state, so it can be run again alone.
"""

import json
import random
import signal
import time

import pytest
from support.nodes import HASTY, TIMEOUT, frozen, name_of
from support.project import wait_until
from test_soak import ROUNDS, source_for, stateless, stock


def kill(daemon, server, dice):
    daemon.stop(signal.SIGKILL)
    time.sleep(dice.choice([0, TIMEOUT + 2]))
    daemon.start()


def stop(daemon, server, dice):
    daemon.stop()
    daemon.start()


def freeze(daemon, server, dice):
    with frozen(daemon):
        time.sleep(dice.uniform(TIMEOUT / 2, TIMEOUT + 3))


def restart_database(daemon, server, dice):
    server.stop(dice.choice([signal.SIGINT, signal.SIGQUIT]))
    time.sleep(dice.choice([0, TIMEOUT + 1]))
    server.start()


FAULTS = [kill, freeze, restart_database, stop]


@pytest.mark.parametrize("number", range(ROUNDS))
def test_each_item_is_stored_once_whatever_befalls_the_nodes(
    site, serve, own_postgres, database, number
):
    dice, url = random.Random(number), own_postgres.fresh()
    # In eight rounds, each fault comes first once with one worker and once with two.
    workers = 1 + (number + number // len(FAULTS)) % 2
    truth = stock(site)
    site["/hook"] = "ok"
    source = source_for(dice) if workers == 1 else stateless(source_for(dice))
    # With one slot each, a job's two workers are on different nodes.
    daemons = [serve(*HASTY, "--max-jobs", "1", db=url, shop=source) for _ in range(2)]
    named = {name_of(daemon): daemon for daemon in daemons}
    settings = {"workers": workers, "per_domain": 4 // workers**2}
    job_id = daemons[0].submit("Shop", settings=settings, webhook=site.url + "/hook")
    ask = daemons[0].sql
    if workers > 1:
        wait_until(lambda: "worker 2 joins" in daemons[0].log(job_id))
    for fault in FAULTS[number % len(FAULTS)], dice.choice(FAULTS):
        [(name,)] = wait_until(lambda: ask("SELECT node FROM jobs WHERE state <> 'pending'"))
        time.sleep(dice.uniform(0, 0.7))
        victim = dice.choice([named[name], named[name], *daemons])
        print(fault.__name__, victim.folder.name)
        fault(victim, own_postgres, dice)
    wait_until(lambda: ask("SELECT 1 FROM deliveries WHERE state = 'delivered'"), 90)
    daemon = dice.choice(daemons)
    job, log = daemon.job(job_id), daemon.log(job_id)
    assert job["state"] == "finished", log
    assert sorted(item["key"] for item in daemon.items(job_id)) == truth, log
    assert (job["stats"]["items"], job["stats"]["errors"]) == (len(truth), 0), log
    hooks = site.visits_to("/hook")
    assert len({hook.headers["webhook-id"] for hook in hooks}) == 1
    assert json.loads(hooks[0].body)["type"] == "job.finished"
