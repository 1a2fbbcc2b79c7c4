"""What the spiders share. Netweir and its peer of the same name both run these files."""

import os

import netweir

SITE = os.environ["BENCH_SITE"]
SETTINGS = netweir.Settings(concurrency=32, per_domain=32, throttle=False, obey_robots=False)
