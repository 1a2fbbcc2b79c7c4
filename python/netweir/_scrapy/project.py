"""Imports the files of a Scrapy project by their module names, and says which hold spiders."""

from __future__ import annotations

import functools
import importlib
import os
import re
import sys

from netweir import _loading

TYPE_CHECKING = False
if TYPE_CHECKING:
    import types
    from typing import Any

_COMPONENTS = ("ITEM_PIPELINES", "DOWNLOADER_MIDDLEWARES", "SPIDER_MIDDLEWARES", "EXTENSIONS")


@functools.cache
def uses_scrapy() -> bool:
    return "scrapy" in _loading.imports()[0]


@functools.cache
def enter() -> types.ModuleType:
    """Import the settings module, which comes before any other as it does under Scrapy."""
    if uses_scrapy():
        from netweir import _coroutines

        # A module that installs Twisted's asyncio reactor must put it on our loop.
        _coroutines.reserve_loop()
    # With a src layout, Scrapy has the folder of scrapy.cfg on the path too.
    roots = {os.path.dirname(file) for file in _loading.current.sources if file.endswith(".cfg")}
    sys.path += roots - {*sys.path}
    name = os.environ.setdefault("SCRAPY_SETTINGS_MODULE", _loading.current.scrapy_settings or "")
    return _import(name)


def load(file: str) -> types.ModuleType:
    enter()
    return _import(module_name(file))


def _import(name: str) -> types.ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name == "scrapy":
            error.msg = (
                "Scrapy is not installed in the Python that runs this project; install it there, "
                "or start netweir from the project's virtual environment"
            )
        raise


def module_name(file: str) -> str:
    path = os.path.relpath(file, _loading.current.folder).removesuffix(".py")
    return path.removesuffix("/__init__").replace("/", ".")


def file_of(module: str) -> str | None:
    """The file of a module, if it is one of the project's."""
    base = os.path.join(_loading.current.folder, module.replace(".", "/"))
    files = (f"{base}/__init__.py", f"{base}.py")
    return next((file for file in files if file in _loading.current.sources), None)


def is_marker(file: str) -> bool:
    """The file that names the settings. It stands for the spiders that no file of ours lists."""
    return not file.endswith(".py")


def spider_modules() -> list[str]:
    named = getattr(enter(), "SPIDER_MODULES", [])
    return named.split(",") if isinstance(named, str) else [*named]


def holds_spiders(file: str) -> bool:
    """Whether the file is one that is read for spiders. No other is run."""
    source = _loading.current.sources.get(file)
    if source is None:
        return not is_marker(file)  # It was asked for by its path.
    try:
        packages = spider_modules()
        _check_components()
    except Exception:
        # A spider whose file has an error goes on being served as it was.
        defines = re.search(rb"^class .*Spider\b", source, re.MULTILINE)
        in_folder = ".spiders." in f".{module_name(file)}" and b"class " in source
        if is_marker(file) or defines or in_folder:
            raise
        return False
    return not is_marker(file) and any(
        f"{module_name(file)}.".startswith(f"{package}.") for package in packages
    )


def is_plain(file: str) -> bool:
    """Whether the file is in a spiders/ folder at the root which Scrapy does not read."""
    return (
        os.path.dirname(file) == f"{_loading.current.folder}/spiders"
        and file_of("spiders") is None
        and "spiders" not in spider_modules()
    )


@functools.cache
def _check_components() -> None:
    """Raise the syntax errors of pipelines and the like. Running them might install a reactor."""
    paths = (path for name in _COMPONENTS for path in getattr(enter(), name, None) or ())
    for file in {file_of(path.rpartition(".")[0]) for path in paths if isinstance(path, str)}:
        if file and file not in _loading.current.code:
            compile(_loading.current.sources[file], file, "exec", dont_inherit=True)


def inspect(file: str) -> list[dict[str, Any]]:
    """What the service and the commands need to know about the file's Scrapy spiders."""
    if is_marker(file):
        own_loader = hasattr(enter(), "SPIDER_LOADER_CLASS")
        if not own_loader and all(map(file_of, spider_modules())):
            return []
    elif "scrapy" not in sys.modules:
        return []
    scrapy = _import("scrapy")
    if scrapy.version_info < (2, 11, 2):
        raise ImportError(f"Scrapy {scrapy.__version__} is too old; install 2.11.2 or later")
    from netweir._scrapy import spiders

    return [spiders.describe(name, cls, file) for name, cls in spiders.in_file(file).items()]
