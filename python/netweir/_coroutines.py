"""Runs `async` callbacks on the thread that runs all the others."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator

from netweir import _logs, _native, _queueing


class _Loop(asyncio.SelectorEventLoop):
    """Tells whose task it is running, so that one which sticks or crashes is known."""

    is_taken = False

    def __del__(self) -> None:
        """An interrupt can leave one half built, and closing that would print a traceback."""

    def call_soon(
        self,
        callback: Callable[..., object],
        *args: object,
        context: contextvars.Context | None = None,
    ) -> asyncio.Handle:
        if context is not None and (crawl := context.get(_logs.crawl)):
            return super().call_soon(crawl.step, callback, *args, context=context)
        return super().call_soon(callback, *args, context=context)


_reserved: list[_Loop] = []


def reserve_loop() -> None:
    """Make the loop that will run this thread's current one, before it has any work."""
    if not _reserved:
        _reserved.append(_Loop())
    asyncio.set_event_loop(_reserved[0])


@contextlib.contextmanager
def _outer_loop_aside() -> Iterator[None]:
    """A notebook calls `Spider.run` from a task, and a thread has one current loop and task."""
    outer = asyncio._get_running_loop()
    task = asyncio.current_task(outer) if outer else None
    if task:
        asyncio._leave_task(task.get_loop(), task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(outer)
        if task:
            asyncio._enter_task(task.get_loop(), task)


class Coroutines:
    """An event loop that runs only while the engine has nothing else for this thread to do."""

    def __init__(self) -> None:
        if not _reserved or _reserved[0].is_taken:
            _reserved[:] = [_Loop()]
        self.loop = _reserved[0]
        self.loop.is_taken = True
        self.before_close: list[Callable[[], object]] = []
        self._tasks: dict[asyncio.Task[None], tuple[_native.Crawl, _native.Sink]] = {}
        self._bell: int | None = None
        self._sweep()

    def add(self, result: object, sink: _native.Sink, crawl: _native.Crawl) -> None:
        """Start reading a callback's result into `sink`."""
        context = contextvars.copy_context()
        context.run(_logs.crawl.set, crawl)
        context.run(_queueing.taker.set, getattr(sink, "queue", None))
        task = context.run(self.loop.create_task, self._drain(result, sink))
        self._tasks[task] = crawl, sink
        task.add_done_callback(self._forget)

    def abandon(self, crawl: _native.Crawl) -> None:
        """Cancel the callbacks of a crawl that has stopped."""
        for task, (owner, _) in self._tasks.items():
            if owner is crawl:
                task.cancel()

    def run(self, bell: int) -> bool:
        """Run until `bell` is readable or the last callback ends. Tell whether tasks are left."""
        if self._bell is None:
            self._bell = bell
            self.loop.add_reader(bell, self.loop.stop)
        try:
            with _outer_loop_aside():
                self.loop.run_forever()
        except SystemExit as error:
            # It has ended a task of Scrapy's, whose crawl would wait for that for ever.
            for task, (_, sink) in self._tasks.items():
                if hasattr(sink, "take_exit") and sink.take_exit(error):
                    task.cancel()
                    break
            else:
                raise
        return bool(self._tasks or asyncio.all_tasks(self.loop))

    def close(self) -> None:
        """Cancel what is left, and let it clean up."""
        if self._bell is not None:
            self.loop.remove_reader(self._bell)
        if asyncio._get_running_loop() is None:
            self._tasks.clear()
            if left := asyncio.all_tasks(self.loop):
                for task in left:
                    task.cancel()
                self.loop.run_until_complete(asyncio.wait(left, timeout=1))
        while self.before_close:
            self.before_close.pop()()
        self.loop.close()

    def _sweep(self) -> None:
        """Cancel the callbacks that have waited too long."""
        self.loop.call_later(0.25, self._sweep)
        for task, (_, sink) in list(self._tasks.items()):
            if sink.is_overdue():
                sink.fail(TimeoutError("the callback gave nothing within callback_timeout"))
                task.cancel()

    def _forget(self, task: asyncio.Task[None]) -> None:
        if self._tasks.pop(task, None) and not self._tasks:
            self.loop.stop()

    async def _drain(self, result: object, sink: _native.Sink) -> None:
        try:
            while isinstance(result, Awaitable):
                result = await result
            if isinstance(result, AsyncIterable):
                async for output in result:
                    if not sink.put(output) and not await self._room(sink):
                        break
                result = None
        except BaseException as error:
            sink.fail(error)
        else:
            sink.finish(result)

    async def _room(self, sink: _native.Sink) -> bool:
        """Wait until the crawl takes more. False if it has stopped."""
        resumed = asyncio.Event()
        return sink.pause(resumed.set) and await resumed.wait()
