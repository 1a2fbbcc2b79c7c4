"""The shop as real sites are served: over TLS, and slowly from many hosts."""

from dataclasses import replace
from functools import partial

from ..programs import NETWEIR_04, OURS, Program
from ..rig import Rig
from ..sites import SLOW_HOSTS
from ..workload import Sample, Side, Target, Workload
from .crawls import CPU, CRAWLS, check_shop

HTTP2 = "% over HTTP/2"
GZIP = "% gzip"
HOSTS = "hosts"


def logged(site: str, spider: str, program: Program, rig: Rig) -> Sample:
    """A crawl, with what nginx says was spoken."""
    rig.sites.take_log()
    ran = replace(CRAWLS[0], site=site, spider=spider).from_command_line(program, rig)
    check_shop(ran.items)  # or there may be no log
    hosts, protocols, codings, connections = zip(*rig.sites.take_log(), strict=True)
    figures = {
        HTTP2: 100 * protocols.count("HTTP/2.0") / len(protocols),
        GZIP: 100 * codings.count("gzip") / len(codings),
        HOSTS: len(set(hosts)),
        "connections": len(set(connections)),
    }
    return Sample({**ran.figures, **figures}, ran.items)


def beside_peer(name: str, title: str, spider: str, *targets: Target) -> Workload:
    return Workload(
        name,
        title,
        [Side(it.label, it, partial(logged, name, spider, it)) for it in (OURS, NETWEIR_04)],
        [Target(CPU, NETWEIR_04.label, "at most", 0.5), *targets],
        check_shop,
    )


WORKLOADS = [
    beside_peer(
        "shop-tls",
        "Shop over TLS with HTTP/2 and gzip, Python callbacks",
        "shop",
        Target(HTTP2, None, "at least", 100),
        Target(GZIP, None, "at least", 100),
    ),
    beside_peer(
        "shop-hosts",
        "Shop over 1,000 hosts that reply after 50 ms, Python callbacks",
        "shop_hosts",
        Target(HOSTS, None, "at least", len(SLOW_HOSTS)),
    ),
]
