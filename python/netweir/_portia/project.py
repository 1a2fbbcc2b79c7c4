"""Reads a Portia project from a folder or a zip. Nothing in it is run or unpacked."""

from __future__ import annotations

import ast
import contextlib
import functools
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from netweir._native import UsageError
from netweir._portia.report import Report

_MOST_A_FILE = 64 << 20
_MOST_IN_ALL = 1 << 30
#: A project may lie two folders down, and its stored pages three below that.
_DEEPEST = 5
_PACKAGING = ("setup.py", "__init__.py")
_SPIDER = re.compile(r"((?:[^/]+/)*?)spiders/([^/]+)(?<!\.learned)\.json")
_SETTINGS = {
    "SLYCLOSE_SPIDER_PERIOD_ITEMS": "min_items",
    "SLYCLOSE_SPIDER_CHECK_PERIOD": "min_items_period",
    "USER_AGENT": "user_agent",
}
#: Those that every downloaded project has, to load Portia itself.
_PLUMBING = (
    "SPIDER_LOADER_CLASS SPIDER_MANAGER_CLASS EXTENSIONS ITEM_PIPELINES SPIDER_MIDDLEWARES "
    "DOWNLOADER_MIDDLEWARES PLUGINS DUPEFILTER_CLASS PROJECT_DIR PROJECT_ZIPFILE "
    "SLYCLOSE_SPIDER_ENABLED"
)

Files = dict[str, Callable[[], IO[bytes]]]


class UnreadableError(Exception):
    """A file is broken. The message names it, and quotes no value, which could be a password."""


class Node:
    """A JSON object, whose members are checked as they are read. Null counts as absent."""

    def __init__(self, data: object, where: str) -> None:
        if not isinstance(data, dict):
            raise UnreadableError(f"{where} must be a JSON object")
        self.data: dict[str, Any] = data
        self.where = where

    def _member(self, key: str, kinds: type | tuple[type, ...], kind: str) -> Any:
        value = self.data.get(key)
        if value and not isinstance(value, kinds):
            raise UnreadableError(f"{self.where}: {key!r} must be {kind}")
        return value

    def text(self, key: str) -> str:
        value = self._member(key, (str, int, float), "text")
        return str(value) if value or type(value) is int else ""

    def flag(self, key: str, default: bool = False) -> bool:
        value = self._member(key, int, "true or false")
        return default if value is None else bool(value)

    def values(self, key: str) -> list[Any]:
        """A list, where Portia also takes one text."""
        value = self._member(key, (list, str), "a list") or []
        return value.splitlines() if isinstance(value, str) else value

    def texts(self, key: str) -> list[str]:
        values = [it for it in self.values(key) if it is not None]
        if not all(isinstance(it, (str, int, float)) for it in values):
            raise UnreadableError(f"{self.where}: {key!r} must be a list of texts")
        return [str(it) for it in values if it != ""]

    def node(self, key: str) -> Node:
        return Node(self.data.get(key) or {}, f"{self.where}: {key!r}")

    def nodes(self, key: str) -> list[Node]:
        return [Node(it, f"{self.where}: each of {key!r}") for it in self.values(key) if it]


class Project:
    def __init__(self, path: Path, files: Files) -> None:
        roots = sorted({found[1] for name in files if (found := _SPIDER.fullmatch(name))})
        if not roots:
            raise UsageError(f"{path} is not a Portia project: it has no spiders/NAME.json")
        if roots[0] and roots[1:]:
            raise UsageError(f"{path} holds several projects ({', '.join(roots)}); give one")
        root = roots[0]
        self._path, self._read = path / root, 0
        self._files = {it[len(root) :]: files[it] for it in sorted(files) if it.startswith(root)}
        self._optional("project.json")
        self.schemas = self._optional("items.json")
        self.extractors = self._optional("extractors.json")

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path) -> Iterator[Project]:
        if path.is_dir():
            is_inner = path.resolve().name == "spiders" and not (path / "spiders").is_dir()
            path = path.resolve().parent if is_inner else path
            yield cls(path, _in_folder(path))
            return
        try:
            archive = zipfile.ZipFile(path)
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise UsageError(f"{path} is neither a project's folder nor a whole zip") from None
        with archive:
            # Some Windows tools write backslashes.
            named = {it.filename.replace("\\", "/"): it for it in archive.infolist()}
            named = {name.removeprefix("./"): it for name, it in named.items()}
            kept = [it for it in named if not any(map(_is_litter, it.split("/")))]
            yield cls(path, {it: functools.partial(archive.open, named[it]) for it in kept})

    def spider_names(self) -> list[str]:
        return [it[2] for it in map(_SPIDER.fullmatch, self._files) if it and not it[1]]

    def spider(self, name: str) -> Node:
        return self._json(f"spiders/{name}.json")

    def samples(self, name: str, spider: Node) -> list[Node]:
        """The spider's samples, each with its pages as members."""
        if inline := spider.nodes("templates"):
            return inline
        samples = []
        for file in self._files:
            if file.endswith(".json") and os.path.dirname(file) == f"spiders/{name}":
                sample = self._json(file)
                if not sample.data:
                    continue
                sample.data.setdefault("id", os.path.basename(file).removesuffix(".json"))
                for body in ("original_body", "rendered_body", "annotated_body"):
                    if (page := f"{file.removesuffix('.json')}/{body}.html") in self._files:
                        sample.data[body] = self._parsed(page, lambda it: it.decode("utf-8-sig"))
                samples.append(sample)
        return samples

    def settings(self, report: Report) -> dict[str, object]:
        """Ours, from the Scrapy settings that a downloaded project has."""
        ours: dict[str, object] = {}
        for file in self._files:
            if not file.endswith("settings.py"):
                if file.endswith(".py") and os.path.basename(file) not in _PACKAGING:
                    report.note(f"the code in {file!r}")
                continue
            try:
                statements = ast.parse(self._parsed(file, bytes)).body
            except (SyntaxError, ValueError):
                report.note(f"{file!r}, which is not Python 3")
                continue
            left = []
            for line in statements:
                if isinstance(line, ast.Assign) and isinstance(line.targets[0], ast.Name):
                    name, value = line.targets[0].id, getattr(line.value, "value", None)
                    if name in _SETTINGS and type(value) is (str if name == "USER_AGENT" else int):
                        ours[_SETTINGS[name]] = value
                    elif name.isupper() and name not in _PLUMBING.split():
                        left.append(name)
            if left:
                report.note(f"these settings of {file!r}: {', '.join(left)}")
        return ours

    def _optional(self, name: str) -> Node:
        return self._json(name) if name in self._files else Node({}, name)

    def _json(self, name: str) -> Node:
        return Node(self._parsed(name, json.loads), str(self._path / name))

    def _parsed(self, name: str, parse: Callable[[bytes], Any]) -> Any:
        try:
            with self._files[name]() as file:
                content = file.read(_MOST_A_FILE + 1)
            self._read += len(content)
            if len(content) > _MOST_A_FILE or self._read > _MOST_IN_ALL:
                raise ValueError("a file may have 64 MiB, and a project 1 GiB")
            return parse(content)
        except json.JSONDecodeError as error:
            why = f"it is not JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        except UnicodeDecodeError as error:
            why = f"it is not UTF-8 at byte {error.start}"
        except RecursionError:
            why = "it is nested too deeply"
        except OSError as error:
            why = error.strerror or str(error)
        except (ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            why = "it is encrypted" if "is encrypted" in str(error) else str(error)
        raise UnreadableError(f"cannot read {self._path / name}: {why}")


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _in_folder(path: Path) -> Files:
    def opened(file: Path) -> IO[bytes]:
        # A link could otherwise bring any file of this machine into the spiders' folder.
        if not (file.resolve().is_relative_to(path.resolve()) and file.is_file()):
            raise ValueError("it is no plain file inside the project")
        return file.open("rb")

    files: Files = {}
    for folder, folders, names in os.walk(path, followlinks=True):
        inner = Path(folder).relative_to(path)
        goes_on = len(inner.parts) < _DEEPEST and "pyvenv.cfg" not in names
        folders[:] = [it for it in folders if goes_on and not _is_litter(it)]
        for name in names:
            if not _is_litter(name):
                files[(inner / name).as_posix()] = functools.partial(opened, Path(folder, name))
    return files
