"""Every workload. To add one, put its spiders in bench/projects and its `Workload` in a list."""

from . import (
    archives,
    backlog,
    capacity,
    commands,
    cores,
    corners,
    crawls,
    crew,
    dashboard,
    databases,
    endurance,
    exports,
    feeds,
    history,
    jobs,
    learning,
    networks,
    pacing,
    realtime,
    rendering,
    schedules,
)

WORKLOADS = {
    workload.name: workload
    for workload in [
        *backlog.WORKLOADS,
        *archives.WORKLOADS,
        *capacity.WORKLOADS,
        *commands.WORKLOADS,
        *corners.WORKLOADS,
        *crawls.WORKLOADS,
        *crew.WORKLOADS,
        *networks.WORKLOADS,
        *cores.WORKLOADS,
        *dashboard.WORKLOADS,
        *databases.WORKLOADS,
        *exports.WORKLOADS,
        *feeds.WORKLOADS,
        *history.WORKLOADS,
        *jobs.WORKLOADS,
        *learning.WORKLOADS,
        *pacing.WORKLOADS,
        *realtime.WORKLOADS,
        *rendering.WORKLOADS,
        *schedules.WORKLOADS,
        *endurance.WORKLOADS,
    ]
}
