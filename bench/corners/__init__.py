"""Every feature through every interface, at a tenth of its usual size, that size and ten times it.

`BENCH_ROWS` is a pattern that picks rows, and `BENCH_SCALE` multiplies every size.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from .. import BenchError
from ..programs import OURS, Program

PATTERN = os.environ.get("BENCH_ROWS", "")
SCALES = [float(os.environ.get("BENCH_SCALE", "1")) * times for times in (0.1, 1, 10)]
#: A size is run only if the one before took fewer CPU seconds than this.
PATIENCE = 3.0
PEERS_PATIENCE = 0.4
#: Ten times the input may take this many times as long: caches miss more, and sorting is n log n.
MOST_GROWTH = 20
#: Runs of the same code differ by this much.
MOST_SHARE = 1.1

#: CPU seconds, and something about the answer that every program must agree on.
Run = tuple[float, object]


@dataclass
class Row:
    interface: str
    name: str
    #: Each program's runs, by size.
    runs: dict[Program, dict[int, Run]] = field(default_factory=dict)
    #: They fail the workload, once the other rows have been shown.
    faults: list[str] = field(default_factory=list)

    def is_wanted(self) -> bool:
        return bool(re.search(PATTERN, f"{self.interface} {self.name}"))

    def measure(self, program: Program, usual: int, run: Callable[[int], Run]) -> None:
        """A peer is spared the small size."""
        runs = self.runs[program] = {}
        for scale in SCALES if program == OURS else SCALES[1:]:
            size = max(1, round(usual * scale))
            try:
                runs[size] = run(size)
            except BenchError as error:
                self.faults.append(f"{self.name}, {size:,}, {program.label}: {error}")
                break
            if runs[size][0] > (PATIENCE if program == OURS else PEERS_PATIENCE):
                break

    def times(self) -> list[float]:
        return [seconds for seconds, _ in self.runs[OURS].values()]

    def growth(self) -> float:
        """From the usual size to ten times it, less what the small size shows to be fixed cost."""
        if len(self.times()) < len(SCALES):
            return float("inf")
        small, usual, large = self.times()
        fixed = max(0, small - max(0, usual - small) / 9)
        # Where the fixed cost is nearly all, the difference would be noise.
        return max(1, (large - fixed) / max(usual - fixed, fixed / 2))

    def beside(self) -> Iterable[tuple[float, Program]]:
        """Our time as a share of each peer's, at each size that both ran."""
        ours: Mapping[int, Run] = self.runs[OURS]
        for peer, runs in self.runs.items():
            for size in runs.keys() & ours.keys() if peer != OURS else ():
                if runs[size][1] != ours[size][1]:
                    self.faults.append(f"{self.name}, {size:,}: {peer.label} gave another answer")
                yield ours[size][0] / runs[size][0], peer
