"""Every workload. To add one, put its spiders in bench/projects and its `Workload` in a list."""

from . import crawls, feeds, realtime

WORKLOADS = {
    workload.name: workload
    for workload in [*crawls.WORKLOADS, *feeds.WORKLOADS, *realtime.WORKLOADS]
}
