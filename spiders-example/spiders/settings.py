"""What the spiders share."""

import os

import netweir

SHOP = os.environ.get("SHOP_URL", "http://127.0.0.1:8000/")

# The shop is on this machine, so there is no need to start gently.
SETTINGS = netweir.Settings(concurrency=16, start_delay=0)
