"""Workers of one job are killed at random points, and the stored items are still the truth.

`make soak` runs 200 rounds. Each round's number is its random state, so it can be run again alone.
"""

import random
import signal
import time

import pytest
from support.nodes import signal_all
from support.project import wait_until
from test_soak import ROUNDS, source_for, stateless, stock


@pytest.mark.parametrize("number", range(ROUNDS))
def test_each_item_is_stored_once_whichever_worker_is_killed(site, serve, number):
    dice, truth = random.Random(number), stock(site)
    daemon = serve("--max-jobs", "3", shop=stateless(source_for(dice)))
    job_id = daemon.submit("Shop", settings={"workers": 3, "per_domain": 1})
    # Three attempts in a row without progress would rightly fail the job.
    for _ in range(2):
        wait_until(lambda: len(daemon.workers) > 1 or daemon.job(job_id)["finished_at"])
        time.sleep(dice.uniform(0, 0.7))
        if dice.random() < 0.25:
            daemon.stop(dice.choice([signal.SIGKILL, signal.SIGTERM]))
            daemon.start()
        elif workers := daemon.workers:
            signal_all([dice.choice(workers)], signal.SIGKILL)
    job, log = daemon.wait(job_id), daemon.log(job_id)
    assert job["state"] == "finished" and "worker 2 joins" in log, log
    assert sorted(item["key"] for item in daemon.items(job_id)) == truth, log
    assert (job["stats"]["items"], job["stats"]["errors"]) == (len(truth), 0), log
