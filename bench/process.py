"""Runs a command, and accounts for the CPU and memory of every process that it starts.

A forked child inherits its parent's peak memory, so a command is not started from the harness but
from `setsid --fork`, which is small and leaves at once. The harness adopts the command, and any
process that the command orphans, so the kernel's account of each one ends up here.
"""

import ctypes
import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from . import WORK, BenchError

PR_SET_CHILD_SUBREAPER = 36
TICKS = os.sysconf("SC_CLK_TCK")
PATIENCE = 60  # seconds for a server to start, settle or stop


@dataclass(frozen=True)
class Usage:
    """What a tree of processes cost: seconds, and bytes at its peak."""

    cpu: float
    wall: float
    memory: int


class Process:
    """A running command. Leaving its `with` block stops it and all that it started."""

    _commands: ClassVar[set[int]] = set()  # any other child of the harness is an orphan

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        cwd: Path = WORK,
        env: Mapping[str, str] | None = None,
    ) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.command = shlex.join(map(str, command))
        self.log = WORK / "logs" / f"{name}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self._started = time.monotonic()
        with self.log.open("wb") as log:
            pid = subprocess.check_output(
                ["setsid", "--fork", "sh", "-c", 'echo $$; exec "$@" >&2', "sh", *command],
                cwd=cwd,
                env={**clean_environment(), **(env or {})},
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        self.pid = int(pid)
        self._commands.add(self.pid)
        self._most_memory = 0
        self._most_cpu = 0.0
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._ended.is_set():
            self.stop()

    def wait(self) -> Usage:
        """Waits for the command to end by itself, and to succeed."""
        status, usage = self._reap()
        if status != 0:
            raise self.failure(f"ended with status {status}")
        self._require_all_cpu_in(usage.cpu)
        return usage

    def stop(self) -> Usage:
        os.kill(self.pid, signal.SIGTERM)
        deadline = time.monotonic() + PATIENCE
        while self._running() and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(self.pid, signal.SIGKILL)
        return self._reap()[1]

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Waits for a server to come up."""
        deadline = time.monotonic() + PATIENCE
        while not ready():
            if not self._running():
                raise self.failure("ended before it was ready")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {PATIENCE} s")
            time.sleep(0.02)

    def settled_cpu(self) -> float:
        """CPU seconds so far, once the tree has gone quiet, so that clearing up is counted."""
        deadline = time.monotonic() + PATIENCE
        before = cpu_of(self.tree())
        while time.monotonic() < deadline:
            time.sleep(0.2)
            now = cpu_of(self.tree())
            if abs(now - before) < 0.004:
                self._require_all_cpu_in(now)
                return now
            before = now
        raise self.failure(f"was still busy after {PATIENCE} s with nothing to do")

    def failure(self, what: str) -> BenchError:
        return BenchError(f"`{self.command}` {what}; its output is in {self.log}")

    def _running(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def _orphans(self, children: Mapping[int, list[int]]) -> list[int]:
        """The harness's children that are in a session of their own, and are not commands."""
        mine = os.getsid(0)
        found = []
        for pid in children.get(os.getpid(), []):
            with suppress(ProcessLookupError):
                if pid not in self._commands and os.getsid(pid) != mine:
                    found.append(pid)
        return found

    def tree(self) -> list[int]:
        """Parents come first, so a child that is reaped during a reading is not counted twice."""
        children = children_by_parent()
        tree = [self.pid, *self._orphans(children)]
        for pid in tree:
            tree.extend(children.get(pid, []))
        return tree

    def _watch(self) -> None:
        while not self._ended.wait(0.1):
            tree = self.tree()
            self._most_cpu = max(self._most_cpu, cpu_of(tree))
            if len(tree) > 1:
                self._most_memory = max(self._most_memory, memory_of(tree))

    def _reap(self) -> tuple[int, Usage]:
        os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        wall = time.monotonic() - self._started
        self._ended.set()
        self._watcher.join()
        _, status, account = os.wait4(self.pid, 0)
        self._commands.remove(self.pid)
        accounts = [account]
        while orphans := self._orphans(children_by_parent()):
            for pid in orphans:
                os.kill(pid, signal.SIGKILL)
                accounts.append(os.wait4(pid, 0)[2])
        # The kernel has the exact peak of the largest process; that of the sum must be sampled.
        largest = max(each.ru_maxrss for each in accounts) * 1024
        cpu = sum(each.ru_utime + each.ru_stime for each in accounts)
        return os.waitstatus_to_exitcode(status), Usage(cpu, wall, max(largest, self._most_memory))

    def _require_all_cpu_in(self, total: float) -> None:
        # The kernel drops the account of a child whose parent ignores SIGCHLD.
        if total < self._most_cpu - 0.05:
            raise self.failure(
                f"was seen at {self._most_cpu:.2f} s of CPU but accounts for {total:.2f} s: "
                "a child of it ended without being waited for"
            )


def clean_environment() -> dict[str, str]:
    """The caller's environment without what would reroute or reconfigure a crawler."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy")
        and not name.startswith(("NETWEIR_", "SCRAPY_", "PYTHON"))
    }


def stat(pid: int) -> list[bytes]:
    """The fields of proc_pid_stat(5) from the third, the state."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read(4096).rpartition(b")")[2].split()


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            children.setdefault(int(stat(pid)[1]), []).append(pid)
    return children


def cpu_of(pids: Sequence[int]) -> float:
    """Seconds used by these processes and by the children that they have reaped."""
    total = 0.0
    for pid in pids:
        with suppress(OSError):
            reaped = sum(map(int, stat(pid)[13:15])) / TICKS
            # The clock that clock_getcpuclockid(3) gives: it is finer than the ticks in /proc.
            total += reaped + time.clock_gettime(~pid << 3 | 2)
    return total


def memory_of(pids: Sequence[int]) -> int:
    """Resident bytes, with a page that several processes share divided among them."""
    total = 0
    for pid in pids:
        with suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            total += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return total * 1024
