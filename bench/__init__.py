"""Netweir beside its peers, on sites served from loopback. Run it with `python3 -m bench`.

The harness uses the standard library alone, and keeps all that it makes under target/bench/.
"""

from pathlib import Path

SOURCE = Path(__file__).resolve().parent
CHECKOUT = SOURCE.parent
WORK = CHECKOUT / "target" / "bench"


class BenchError(Exception):
    """A run that cannot be made or cannot be trusted. The message says why."""
