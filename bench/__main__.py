"""The command line. Results go to standard output, and progress to standard error."""

import argparse
import shutil
import signal
import sys
from pathlib import Path

from . import WORK, BenchError, programs, report, sites
from .programs import OURS
from .rig import Rig
from .workload import measure
from .workloads import WORKLOADS


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench",
        description="Runs Netweir beside its peers on loopback, and prints figures and ratios.",
        epilog="Exits with 1 if a run failed or gave wrong items, but not for a missed target.",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=WORKLOADS,
        default=[name for name, workload in WORKLOADS.items() if workload.by_default],
        metavar="NAME",
        help=f"the workloads to run, of: {', '.join(WORKLOADS)}",
    )
    parser.add_argument(
        "--rounds", type=int, default=3, metavar="N", help="runs of each side (default: 3)"
    )
    parser.add_argument("--no-peers", action="store_true", help="run Netweir alone")
    parser.add_argument(
        "--netweir", metavar="PATH", help="a built command to run instead of the checkout's wheel"
    )
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if args.netweir:
        if not (found := shutil.which(args.netweir)):
            parser.error(f"--netweir: {args.netweir} is not an executable file")
        args.netweir = Path(found).absolute()
    return args


def run(args: argparse.Namespace) -> None:
    sites.require_packages()
    WORK.mkdir(parents=True, exist_ok=True)
    workloads = [WORKLOADS[name] for name in args.only]
    named = dict.fromkeys(side.program for workload in workloads for side in workload.sides)
    named |= dict.fromkeys(peer for workload in workloads for peer in workload.peers)
    peers = [] if args.no_peers else [program for program in named if program != OURS]
    commands = {peer: programs.install(peer) for peer in peers}
    commands[OURS] = args.netweir or programs.install(OURS)
    projects = {program: programs.copy_project(program) for program in commands}

    results, failed = [], []
    with sites.serve() as served:
        rig = Rig(served, commands, projects)
        for workload in workloads:
            try:
                results.append(measure(workload, rig, args.rounds))
                print(report.figures(results[-1]), flush=True)
            except BenchError as error:
                failed.append(workload.name)
                print(f"## {workload.title}: FAILED\n\n{error}\n", flush=True)
    print(report.targets(results))
    print(report.conditions(peers, args.netweir, args.rounds))
    if failed:
        raise BenchError(f"FAILED: {', '.join(failed)}")


if __name__ == "__main__":
    # What the harness starts is in sessions of its own, so it must unwind to stop them.
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    try:
        run(arguments())
    except BenchError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
