"""`netweir.Settings`, and its agreement with the engine and the docs."""

import ast
import dataclasses
import json
import pickle
import re

import netweir
import pytest
from netweir import _native
from support.build import ROOT


def test_python_and_the_docs_have_the_engines_settings_and_defaults():
    declared = _native.declared_settings()
    assert json.loads(json.dumps(dataclasses.asdict(netweir.Settings()))) == declared
    rows = re.findall(r"^\| `(\w+)` \| `(.*?)`", (ROOT / "docs/settings.md").read_text(), re.M)
    assert {name: ast.literal_eval(default) for name, default in rows} == declared


def test_every_public_name_can_be_imported():
    assert all(getattr(netweir, name) for name in netweir.__all__)


def test_settings_are_a_frozen_dataclass():
    settings = dataclasses.replace(netweir.Settings(concurrency=16), max_depth=3)
    assert pickle.loads(pickle.dumps(settings)) == netweir.Settings(concurrency=16, max_depth=3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.concurrency = 1


def test_a_wrong_name_or_value_is_an_error_at_once():
    with pytest.raises(TypeError, match='did you mean "concurrency"'):
        netweir.Settings(concurency=2)
    with pytest.raises(ValueError, match="concurrency must be a whole number of 1 or more, not 0"):
        dataclasses.replace(netweir.Settings(), concurrency=0)
    with pytest.raises(ValueError, match="throttle must be true or false"):
        netweir.Settings(throttle="no")
    with pytest.raises(ValueError, match="max_time must be a number"):
        netweir.Settings(max_time=float("nan"))


def test_credentials_are_not_shown():
    settings = netweir.Settings(proxy="http://me:pw@a.test", headers={"Authorization": "pw"})
    assert "pw" not in repr(settings)
