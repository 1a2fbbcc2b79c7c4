"""The interpreter as a process: getting it ready to fork, its signals, and its exit."""

from __future__ import annotations

import atexit
import contextlib
import gc
import importlib
import io
import itertools
import os
import signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType

# None of these reads the environment, opens a file or starts a thread as it loads.
_COMMON = """
    asyncio base64 collections csv datetime decimal hashlib html itertools math pathlib random
    string time typing urllib.parse uuid
"""
_ALWAYS = "json pickle netweir._building netweir._parts netweir.expect netweir.feeds"


def preload(modules: list[str]) -> None:
    """Import, once, what the forks of this process would each import."""
    from netweir import _loading

    # A library may need any of the common modules, and a project without one only those it names.
    named, has_libraries = _loading.imports()
    has_libraries |= bool(modules)
    common = [name for name in _COMMON.split() if has_libraries or name.split(".")[0] in named]
    if "asyncio" in common:
        common.append("netweir._coroutines")
    # A project's own `random.py` must neither run here nor stand in for the real one.
    with _loading.hidden():
        for name in (*_ALWAYS.split(), *common, *modules):
            importlib.import_module(name)
        if _loading.current.scrapy_settings:
            _preload_scrapy()
    _loading.compile_all()
    # The collector would otherwise write to, and so copy, every inherited page.
    gc.freeze()


def _preload_scrapy() -> None:
    from netweir._scrapy import project

    # If it is missing or broken, each file that imports it says so.
    if project.uses_scrapy():
        with contextlib.suppress(ImportError):
            importlib.import_module("netweir._scrapy.preload").preload()


def fork() -> int:
    """Fork, with nothing left in a buffer for both processes to write."""
    sys.stdout.flush()
    sys.stderr.flush()
    return os.fork()


def catch_signals() -> None:
    """Make SIGINT and SIGTERM raise KeyboardInterrupt, and let the engine break into a callback."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    # A closed terminal too, unless `nohup` has asked the crawl to outlive it.
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, interrupt)
    catch_break_ins()


@contextlib.contextmanager
def whole_imports() -> Iterator[None]:
    """In a program that leaves Ctrl-C to Python, put `interrupt` in its place for a while."""
    before = signal.getsignal(signal.SIGINT)
    # Only the main thread may set a handler, and only it is interrupted.
    with contextlib.suppress(ValueError):
        if before is signal.default_int_handler:
            signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            if signal.getsignal(signal.SIGINT) is interrupt:
                signal.signal(signal.SIGINT, before)


def interrupt(number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt once a library has loaded: one cut short may never import again.

    A second signal does not wait.
    """
    importing = _library_import(frame)

    def when_loaded(frame: FrameType, event: str, _: object) -> None:
        if frame is importing and event == "return":
            raise KeyboardInterrupt  # which also takes this function off

    profiler = sys.getprofile()
    if importing and not profiler:
        return sys.setprofile(when_loaded)
    if getattr(profiler, "__code__", None) is when_loaded.__code__:
        sys.setprofile(None)
    raise KeyboardInterrupt


def _library_import(frame: FrameType | None) -> FrameType | None:
    """The outermost import under way since the project's own code, or `Spider.run`, last ran."""
    found = None
    sources = getattr(sys.modules.get("netweir._loading"), "current", None)
    while frame and not (sources and frame.f_code.co_filename in sources.sources):
        name = frame.f_code.co_name
        if name == "run" and frame.f_globals.get("__name__") == "netweir.spider":
            break
        if name == "_find_and_load":
            found = frame
        frame = frame.f_back
    return found


def catch_break_ins() -> None:
    """Let the engine raise an exception in a callback that is out of control."""
    signal.signal(signal.SIGRTMIN + 1, _out_of_time)
    signal.signal(signal.SIGRTMIN + 2, _out_of_memory)


def _out_of_time(*_: object) -> None:
    raise TimeoutError("the callback gave nothing within callback_timeout")


def _out_of_memory(*_: object) -> None:
    raise MemoryError("the callback went past max_memory")


def finish() -> None:
    """Do the parts of Python's shutdown that spiders count on, and skip the slow rest."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()
    standard = [*filter(None, [sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__])]
    objects = gc.get_objects()
    # Asking the abstract class would walk all its subclasses for each type.
    kinds = {kind for kind in set(map(type, objects)) if io.IOBase.__base__ in kind.__mro__}
    files = [*itertools.compress(objects, map(kinds.__contains__, map(type, objects)))]
    # Outer layers first: text, then compression and the like, then the buffers under them.
    files.sort(key=lambda f: (not isinstance(f, io.TextIOBase), type(f).__module__ == "_io"))
    for file in (*files, *standard):
        with contextlib.suppress(Exception):
            file.flush()
            if type(file).__module__ != "_io" and file not in standard:
                file.close()
