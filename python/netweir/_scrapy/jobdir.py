"""Keeps a crash from leaving a JOBDIR that would make the next attempt skip pages.

Scrapy notes a request as seen at once, but saves its queue only when it closes. So a note says how
the folder was when the crawl began, and after a crash the crawl begins there again. So it does
if the job's last attempt left its queue elsewhere, as on another node.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
from pathlib import Path
from typing import Any

_CUT_SHORT = ("cancelled", "suspended", "shutdown")


class Jobdir:
    def __init__(self, folder: str, last_attempt: str | None) -> None:
        self._folder = Path(folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._note = self._folder / "netweir.json"
        self._seen, self._state = self._folder / "requests.seen", self._folder / "spider.state"
        self._queue = self._folder / "requests.queue"
        #: Whether Scrapy goes on from where earlier attempts stopped.
        self.goes_on = True
        self._start: dict[str, Any] | None = None
        try:
            # Held until the worker ends.
            fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return  # Another job is at work in it.
        noted = _read(self._note)
        self._start = json.loads(noted) if noted else self._as_it_is()
        if self._start and (self._start["is_open"] or self._is_behind(last_attempt, bool(noted))):
            self._put_back(self._start)
            self.goes_on = False
        self._write(is_open=True)

    def close(self, reason: str, attempt: str | None = None) -> None:
        """Once Scrapy has saved its queue."""
        if self._start and reason == "finished":
            self._note.unlink(missing_ok=True)
        # The items of an attempt that started over may be thrown away if it is cut short.
        elif self._start and (self.goes_on or reason not in _CUT_SHORT):
            if attempt:
                self._start["left_by"] = attempt
            self._write(is_open=False)

    def _is_behind(self, last_attempt: str | None, has_note: bool) -> bool:
        if not (last_attempt and self._start):
            return False
        if has_note:
            return bool(self._start.get("left_by", last_attempt) != last_attempt)
        # Starting over would skip what a finished crawl has seen, and so lose those items.
        return not any(file.stat().st_size for file in self._folder.glob("requests.seen*"))

    def _as_it_is(self) -> dict[str, Any]:
        if json.loads(_read(self._queue / "active.json") or "[]"):
            # Something else began this crawl, and only an empty folder is sure to precede it.
            return {"is_open": False, "seen": 0, "state": ""}
        seen = self._seen.stat().st_size if self._seen.exists() else 0
        return {"is_open": False, "seen": seen, "state": _read(self._state).hex()}

    def _put_back(self, start: dict[str, Any]) -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._queue)
        with contextlib.suppress(FileNotFoundError):
            os.truncate(self._seen, min(start["seen"], self._seen.stat().st_size))
        # The filter that keeps a database cannot be cut back, so it forgets all.
        for file in (self._state, *self._folder.glob("requests.seen.db*")):
            file.unlink(missing_ok=True)
        if start["state"]:
            self._state.write_bytes(bytes.fromhex(start["state"]))

    def _write(self, *, is_open: bool) -> None:
        draft = self._note.with_suffix(".new")
        draft.write_text(json.dumps({**(self._start or {}), "is_open": is_open}))
        draft.replace(self._note)


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""
