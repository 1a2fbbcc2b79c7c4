"""The tests use what `cargo build` made: the binary, and the library as the `netweir` module."""

import os
import sys

import pytest
from support.build import MODULE_PATH, link_module
from support.project import Project
from support.site import Site

link_module()
sys.path.insert(0, str(MODULE_PATH))
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
for name in list(os.environ):
    if name.lower().endswith("_proxy") or name.startswith("NETWEIR_"):
        del os.environ[name]


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other_site():
    """A second loopback port, which no spider names unless its test says so."""
    with Site() as site:
        yield site


@pytest.fixture
def project(tmp_path, site):
    return Project(tmp_path / "shop", site)


@pytest.fixture
def crawl(project):
    """Runs a spider from the command line; see `Project.crawl`."""
    return project.crawl
