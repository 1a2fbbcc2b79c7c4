"""Does, once for a template, what each crawl would do before the project has a say.

It makes no crawler, reactor or thread, so a fork shares none.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterator

from scrapy.settings import default_settings
from scrapy.utils.misc import load_object

from netweir._scrapy import logs, probe, reactor, settings, shortcuts, tally

#: Ours, and what Scrapy imports only as it runs.
_LATE = """
    netweir._scrapy.contracts netweir._scrapy.order netweir._scrapy.run encodings.charmap
    encodings.idna protego scrapy.loader twisted.internet.asyncioreactor twisted.python.threadpool
"""


def preload() -> None:
    for name in _LATE.split():
        importlib.import_module(name)
    shortcuts.install()
    components = [probe.Probe, tally.Tally]
    defaults = [value for name, value in vars(default_settings).items() if name.isupper()]
    # Some need a library that is not installed. In older releases some would install a reactor.
    sys.modules[reactor.MODULE] = None  # type: ignore[assignment]
    for path in _paths(defaults):
        with contextlib.suppress(Exception):
            components.append(load_object(path))
    del sys.modules[reactor.MODULE]
    for component in components:
        shortcuts.learn(component)
    settings.defaults()
    logs.configure()


def _paths(value: object) -> Iterator[str]:
    if isinstance(value, str) and value.startswith("scrapy."):
        yield value
    elif isinstance(value, (dict, list)):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _paths(each)
