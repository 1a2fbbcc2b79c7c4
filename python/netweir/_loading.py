"""Imports a project's files and finds its spiders."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.util
import linecache
import os
import re
import sys
import traceback
import types

from netweir import _docstrings, _logs
from netweir.rules import as_list
from netweir.settings import Settings
from netweir.spider import Spider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Any

_modules: dict[str, types.ModuleType] = {}


class _Sources:
    """Finds a project's modules as they were when it was read, whatever is on disk by now."""

    def __init__(self, folder: str, sources: dict[str, bytes]) -> None:
        self.folder = folder
        self.sources = sources
        #: The settings module, in a Scrapy project.
        self.scrapy_settings: str | None = None
        self.folders: set[str] = set()
        self.code: dict[str, types.CodeType] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if self.scrapy_settings and name in sys.stdlib_module_names:
            return None  # Scrapy puts the project last on the path.
        for folder in path or self.roots:
            base = os.path.join(folder, name.rpartition(".")[2])
            for file in (f"{base}/__init__.py", f"{base}.py"):
                if file in self.sources:
                    return _spec(name, file)
        return self._namespace(name, path)

    @property
    def roots(self) -> list[str]:
        """A spiders/ folder that Scrapy does not read is as it would be without the scrapy.cfg."""
        plain = f"{self.folder}/spiders"
        return [self.folder, plain] if self.scrapy_settings and plain in sys.path else [self.folder]

    def _namespace(
        self, name: str, path: Sequence[str] | None
    ) -> importlib.machinery.ModuleSpec | None:
        """A folder with no `__init__.py` that has left the disk. Any module comes first."""
        bases = (os.path.join(folder, name.rpartition(".")[2]) for folder in path or [self.folder])
        gone = [base for base in bases if base in self.folders and not os.path.isdir(base)]
        if not gone or importlib.machinery.PathFinder.find_spec(name, path):
            return None
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = gone
        return spec


current = _Sources("", {})


class _Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> types.CodeType | None:
        source = current.sources.get(self.path)
        if source is None:
            source = self.get_data(self.path)
        code = current.code.get(self.path) or self.source_to_code(source, self.path)
        # Tracebacks then show the lines that ran. With no time, the entry is never refreshed.
        lines = importlib.util.decode_source(source).splitlines(keepends=True)
        linecache.cache[self.path] = (len(source), None, lines, self.path)
        return code


def _spec(name: str, file: str) -> importlib.machinery.ModuleSpec | None:
    return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, file))


def install(
    folder: str, sources: list[tuple[str, bytes]], scrapy_settings: str | None = None
) -> None:
    """Put the project first on the import path."""
    if current.folder not in ("", folder):
        both = f"{folder} cannot be loaded beside {current.folder}"
        raise RuntimeError(f"{both}: a process holds one project, so give each its own")
    current.folder, current.sources = folder, dict(sources)
    current.scrapy_settings = scrapy_settings
    for file in current.sources:
        while (file := os.path.dirname(file)).startswith(f"{folder}/"):
            current.folders.add(file)
    _expose()
    _logs.capture()


def _expose() -> None:
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), current)
    sys.path.insert(len(sys.path) if current.scrapy_settings else 0, current.folder)


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """Take the installed project off the import path for a while."""
    sys.meta_path.remove(current)
    sys.path.remove(current.folder)
    try:
        yield
    finally:
        _expose()


def imports() -> tuple[set[str], bool]:
    """The top-level modules that the project seems to use, and whether any is a library."""
    text = b"\n".join(current.sources.values()).decode(errors="replace")
    named = set(re.findall(r"^[ \t]*(?:from|import) +(\w+)", text, re.MULTILINE))
    if "async def" in text:
        named.add("asyncio")
    inside = (file.removeprefix(f"{current.folder}/") for file in current.sources)
    own = {file.partition("/")[0].removesuffix(".py") for file in inside}
    return named, bool(named - own - sys.stdlib_module_names - {"netweir"})


def compile_all() -> None:
    """Compile now what every fork would otherwise compile for itself."""
    for file, source in current.sources.items():
        try:
            current.code[file] = compile(source, file, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            continue  # Whoever imports the file gets the error.


def load(file: str) -> types.ModuleType:
    """Run the file, unless it has been run."""
    if file not in _modules and current.scrapy_settings:
        from netweir._scrapy import project

        if not project.is_plain(file):
            _modules[file] = project.load(file)
        elif os.path.dirname(file) not in sys.path:
            sys.path.insert(1, os.path.dirname(file))
    if file not in _modules:
        name = os.path.basename(file).removesuffix(".py")
        module = sys.modules.get(name)
        if module is None or getattr(module, "__file__", None) != file:
            # A spider in `json.py` must not take the place of that module.
            taken = module is not None or name in sys.stdlib_module_names or "." in name
            module = _run(f"_spider_{name.replace('.', '_')}" if taken else name, file)
        _modules[file] = module
    return _modules[file]


def _run(name: str, file: str) -> types.ModuleType:
    spec = _spec(name, file)
    assert spec and spec.loader  # It was given a loader.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def spiders_in(file: str) -> list[type[Spider]]:
    """The spiders that the file defines, less those that are only a base for others."""
    module = load(file)
    found = dict.fromkeys(
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Spider)
        if value.__module__ == module.__name__
    )
    return [cls for cls in found if not _is_only_a_base(cls)]


def _is_only_a_base(cls: type[Spider]) -> bool:
    named = cls.name != cls._default_name()
    starts = vars(cls).get("start_urls") or vars(cls).get("sitemap_urls")
    return not named and bool(cls.__subclasses__()) and not starts


def find(file: str, name: str) -> type[Spider]:
    """The spider of that name in the file."""
    for cls in spiders_in(file):
        if cls.name == name:
            return cls
    raise LookupError(f"{file} has no spider named {name!r}")


def inspect(file: str) -> list[dict[str, Any]]:
    """What the service and the commands need to know about each spider in the file."""
    if not current.scrapy_settings:
        return _inspect_own(file)
    from netweir._scrapy import project

    if project.holds_spiders(file):
        return _inspect_own(file) + project.inspect(file)
    if project.is_marker(file):
        return project.inspect(file)
    return _inspect_own(file) if project.is_plain(file) else []


def _inspect_own(file: str) -> list[dict[str, Any]]:
    found = [_describe(cls, file) for cls in spiders_in(file)]
    if "netweir.routes" in sys.modules:
        from netweir import _routing

        found += _routing.inspect(file)
    return found


_OF_EVERY_SPIDER = dict.fromkeys(name for name in dir(Spider) if not name.startswith("_"))


def _describe(cls: type[Spider], file: str) -> dict[str, Any]:
    from netweir._building import of_class  # which imports this module

    if not isinstance(cls.name, str):
        raise TypeError(f"the name of spider {cls.__name__} must be text, not {cls.name!r}")
    added = (name for name in _docstrings.added_names(cls) if name[:1] != "_")
    public = {name: getattr(cls, name, None) for name in added if name not in _OF_EVERY_SPIDER}
    methods = [name for name, value in public.items() if callable(value)]
    functions = {name for name in methods if isinstance(public[name], types.FunctionType)}
    parses = {"parse"} if cls.parse is not Spider.parse else set()
    return {
        "name": cls.name,
        "file": file,
        "description": (cls.__doc__ or "").strip().partition("\n")[0] or None,
        "allowed_domains": [str(domain) for domain in written(cls, "allowed_domains")],
        "named_urls": origins(of_class(cls)[1] if cls.names_hosts else ()),
        "has_samples": any(base.__module__ == "netweir.samples" for base in cls.__mro__),
        "callbacks": sorted(functions | parses),
        "contracts": [*_docstrings.contracted(cls)],
        "reserved": [*_OF_EVERY_SPIDER, *methods],
        "settings": settings_of_spider(cls),
    }


def origins(urls: Iterable[object]) -> list[str]:
    """The URLs without their paths, each once."""
    return sorted({"/".join(str(url).split("/", 3)[:3]) for url in urls})


def written(cls: type[Spider], name: str) -> list[Any]:
    """A list attribute as the class has it. A property or an iterator gives nothing."""
    value = getattr(cls, name)
    return as_list(value) if isinstance(value, (str, list, tuple, set, frozenset)) else []


def settings_of(module_name: str) -> dict[str, Any]:
    """The fields that a module's `SETTINGS` changes from their defaults."""
    module = load(os.path.abspath(module_name)) if module_name.endswith(".py") else None
    settings = getattr(module or importlib.import_module(module_name), "SETTINGS", None)
    if not isinstance(settings, Settings):
        raise TypeError(f"{module_name} must define SETTINGS = netweir.Settings(...)")
    return changed_settings(settings)


def settings_of_spider(spider: type[Spider] | Spider) -> dict[str, Any]:
    """The fields that it changes. A class whose `settings` is a property changes none."""
    return changed_settings(spider.settings) if isinstance(spider.settings, Settings) else {}


def changed_settings(settings: Settings) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    if settings is Spider.settings:
        return {}
    defaults = vars(Spider.settings)
    return {name: value for name, value in vars(settings).items() if value != defaults[name]}


def locate(error: BaseException) -> str:
    """One line: where in the project an exception came from, and what it says."""
    _, message, _ = _logs.describe(error)
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    ours = [(file, line) for file, line in places if file.startswith(current.folder + "/")]
    where = [f"{os.path.relpath(file, current.folder)}, line {line}: " for file, line in ours[-1:]]
    return "".join(where) + message.partition("\n")[0]
