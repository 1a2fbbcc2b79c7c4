"""Runs a Scrapy project on the Scrapy that its environment has.

This file and `project` never import Scrapy, so a project that holds only our spiders needs none.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from netweir import _native
    from netweir._scrapy.run import Run


def prepare(
    order: dict[str, Any],
    intake: _native.Intake,
    addresses: _native.Addresses,
    crawl: _native.Crawl,
) -> Run:
    """One crawl, ready to start."""
    from netweir._scrapy import project

    project.enter()
    from netweir._scrapy.order import Order
    from netweir._scrapy.run import Run

    return Run(Order(**order), intake, addresses, crawl)
