"""What a workload is, and how its sides are run in turn and checked against each other."""

import json
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import BenchError
from .programs import Program
from .rig import Rig

Items = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Sample:
    """One run: its figures, each named with its unit, and the items that it gave."""

    figures: Mapping[str, float]
    items: Items


@dataclass(frozen=True)
class Side:
    """One way of doing a workload."""

    label: str
    program: Program
    run: Callable[[Rig], Sample]


@dataclass(frozen=True)
class Target:
    """A bound on the first side's figure, divided by another side's if one is named."""

    figure: str
    against: str | None  # a side's label
    relation: Literal["at most", "at least"]
    bound: float
    their_figure: str | None = None  # where the other side's has another name
    each_side: bool = False  # or only the first

    def met_by(self, ratio: float) -> bool:
        return ratio <= self.bound if self.relation == "at most" else ratio >= self.bound


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    sides: Sequence[Side]  # the first is the one that most targets judge
    targets: Sequence[Target]
    check: Callable[[Items], None]  # raises unless the items are right, whatever the peers gave
    most_rounds: int | None = None  # for a long one whose figures are not timings
    by_default: bool = True  # or only when it is named
    peers: Sequence[Program] = ()  # those that a side runs itself


@dataclass(frozen=True)
class Result:
    workload: Workload
    items: int
    rounds: Mapping[str, Sequence[Mapping[str, float]]]  # each side's figures, by its label

    def values(self, label: str, figure: str) -> list[float]:
        return [each[figure] for each in self.rounds.get(label, []) if figure in each]

    def median(self, label: str, figure: str) -> float:
        return statistics.median(self.values(label, figure))


def measure(workload: Workload, rig: Rig, rounds: int) -> Result:
    """Runs the sides in turn, starting each round with the next, so that drift hits them alike."""
    sides = [side for side in workload.sides if side.program in rig.commands]
    figures: dict[str, list[Mapping[str, float]]] = {side.label: [] for side in sides}
    agreed: Counter[str] | None = None
    rounds = min(rounds, workload.most_rounds or rounds)
    for number in range(rounds):
        first = number % len(sides)
        for side in sides[first:] + sides[:first]:
            print(f"{workload.name}: round {number + 1} of {rounds}, {side.label}", file=sys.stderr)
            try:
                sample = side.run(rig)
                workload.check(sample.items)
                items = Counter(json.dumps(item, sort_keys=True) for item in sample.items)
                agreed = items if agreed is None else agreed
                require_same(items, agreed, sides[0].label)
            except BenchError as error:
                raise BenchError(f"{side.label}: {error}") from error
            figures[side.label].append(sample.figures)
    return Result(workload, sum((agreed or {}).values()), figures)


def require_same(items: Counter[str], expected: Counter[str], source: str) -> None:
    """Order is free, but an item given twice is a difference."""
    if items != expected:
        lines = [f"its items differ from those of {source}"]
        for kind, some in ("missing", expected - items), ("extra", items - expected):
            if some:
                lines.append(f"  {some.total()} {kind}, such as {min(some)[:500]}")
        raise BenchError("\n".join(lines))


def json_lines(data: bytes) -> Items:
    return [json.loads(line) for line in data.splitlines()]
