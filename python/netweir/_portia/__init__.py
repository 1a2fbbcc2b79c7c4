"""`netweir import-portia`. Everything is converted in memory before a file is written."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
from pathlib import Path

from netweir import _loading
from netweir._console import module_clash
from netweir._native import UsageError
from netweir._portia.project import Project, UnreadableError
from netweir._portia.report import Report, counted, unused
from netweir._portia.spider import Conversion


def run(path: str, folder: str, taken: list[str]) -> tuple[str, bool]:
    """Write the spiders to `folder`. Give what to tell the user, and whether that is a failure."""
    target = Path(folder)
    with contextlib.suppress(ValueError):
        target = target.relative_to(Path.cwd())
    try:
        with Project.open(Path(path)) as project:
            files, told = _convert(project, target, taken)
        _write(files)
    except UnreadableError as error:
        return f"{error}; nothing was written", True
    except OSError as error:
        return f"cannot write {error.filename or target}: {error.strerror}; nothing was kept", True
    return told, False


def _convert(project: Project, target: Path, taken: list[str]) -> tuple[dict[Path, str], str]:
    files: dict[Path, str] = {}
    whole = Report()
    settings = project.settings(whole)
    shares_settings = _has_settings(target / "settings.py")
    names: set[str] = set()
    modules: set[str] = set()
    lines = []
    for given in project.spider_names():
        name = re.sub(r"[^\w.-]+", "_", given).removesuffix(".py").strip("_.-")[:48]
        name = unused(name or "spider", names)
        module = unused(_module_name(name), modules)
        file, pages = target / f"{module}.py", target / f"{module}.pages"
        for path in filter(os.path.lexists, (file, pages)):
            raise UsageError(f"{path} exists; move it, or name another folder with --project")
        if name in taken:
            raise UsageError(f"{target} has a spider named {name!r}; use another --project")
        report = Report(whole.variables)
        if name != given:
            report.note(f"its name was {given!r}")
        spider = Conversion(project, given, module, report)
        source = spider.source(name, settings, shares_settings)
        files |= {pages / page: html for page, html in spider.pages.items()} | {file: source}
        lines += [f"{name}: {file}", *report.lines()]
    if whole.notes:
        lines += ["The project:", *whole.lines()]
    if whole.variables:
        lines += ["", "Passwords were left out. Set these environment variables:"]
        lines += [f"  {name}  {what}" for name, what in whole.variables.items()]
    here = Path.cwd().is_relative_to(target.absolute().parent)
    how = "netweir crawl NAME" + ("" if here else f" --project {target}")
    lines += ["", f"Wrote {counted(len(names), 'spider')}. Run one with: {how}", ""]
    return files, "\n".join(lines).encode(errors="backslashreplace").decode()


def _module_name(name: str) -> str:
    module = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_") or "spider"
    if module[0].isdigit():
        return f"site_{module}"
    # A file of the project's own is no clash, but one that must not be written over.
    spec = importlib.util.find_spec(module)
    is_own = bool(spec and spec.origin in _loading.current.sources)
    hides = module == "settings" or (not is_own and module_clash(module))
    return f"{module}_spider" if hides else module


def _has_settings(file: Path) -> bool:
    return file.is_file() and bool(re.search(rb"(?m)^SETTINGS\b", file.read_bytes()))


def _write(files: dict[Path, str]) -> None:
    """All of them, or none."""
    with contextlib.ExitStack() as undo:
        for path, text in files.items():
            for folder in reversed(path.parents):
                if not folder.is_dir():
                    folder.mkdir()
                    undo.callback(folder.rmdir)
            with path.open("xb") as file:
                undo.callback(path.unlink)
                file.write(text.encode())
        undo.pop_all()
