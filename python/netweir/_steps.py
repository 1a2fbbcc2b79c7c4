"""Calls users' hooks, which may or may not be `async`, with one piece of code for both.

A chain of hooks is a generator that yields each awaitable and is sent its result. It costs an
event loop only from the first hook that needs one.
"""

from __future__ import annotations

import inspect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterable
    from typing import Any

    Steps = Generator[Any, Any, Any]


def settle(result: Any) -> Steps:
    """The result of a hook, once it has one."""
    return (yield result) if hasattr(result, "__await__") else result


async def go_on(steps: Steps, pending: Any) -> Any:
    """The rest of the steps, once `_native.run_steps` has met one that must be waited for."""
    try:
        while True:
            try:
                result = await pending
            except BaseException as error:
                pending = steps.throw(error)
            else:
                pending = steps.send(result)
    except StopIteration as end:
        return end.value


def bound(hook: Callable[..., Any], count: int, spider: object) -> Callable[..., Any]:
    """The hook as a function of its `count` arguments. The spider comes last, if it is wanted."""
    try:
        inspect.signature(hook).bind(*[None] * (count + 1))
    except (TypeError, ValueError):
        return hook
    # Spelt out, since unpacking would cost more than a small hook does.
    forms: list[Callable[..., Any]] = [
        lambda: hook(spider),
        lambda first: hook(first, spider),
        lambda first, second: hook(first, second, spider),
    ]
    return forms[count]


def hooks(parts: Iterable[object], name: str, count: int, spider: object) -> list[Any]:
    """The method of that name, from each part that has it."""
    return [bound(getattr(part, name), count, spider) for part in parts if hasattr(part, name)]


def is_async(hook: object) -> bool:
    """Whether calling it gives a coroutine or an async generator, seen through any decorators."""
    layers = (hook, inspect.unwrap(hook), type(hook).__call__) if callable(hook) else ()
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in layers)
