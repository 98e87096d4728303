"""python -m benchmarks JOB [WORKLOAD ...]"""

import argparse
import os
import statistics
from pathlib import Path

from benchmarks import (
    chart,
    classic,
    cluster,
    command_line,
    estimators,
    features,
    interfaces,
    labelled_tables,
    large,
    quality,
    scaling,
    seeded,
    startup,
    sweep,
)
from benchmarks.contenders import CONTENDERS, INEXACT
from benchmarks.measure import measure
from benchmarks.workloads import USUAL, WORKLOADS


def compare(job, name, peers):
    """Print each contender's figures, and give our ratio to each exact peer."""
    X, start = WORKLOADS[name].load()
    print(f"\n{name}: {X.shape[0]:,} x {X.shape[1]:,} {X.dtype}, k={len(start)}")
    ours, ratios = None, {}
    for contender in ["truemeans", *(peer for peer in peers if peer in CONTENDERS[job])]:
        found = measure(job, contender, name)
        if found is None:
            continue
        ours = ours or found
        ratio = found.seconds / ours.seconds
        if contender != "truemeans" and contender not in INEXACT:
            ratios[contender] = ratio
        print(
            f"  {contender:14}{found.seconds * 1e3:12.3f} ms{ratio:8.2f}x"
            f"{found.peak_bytes / 1e6:8.0f} MB   SSE {found.sse:.8g}",
            flush=True,
        )
    if not ratios:
        return None
    fastest = min(ratios, key=ratios.get)
    target = WORKLOADS[name].target if job == "lloyd" else WORKLOADS[name].assign_target
    verdict = "met" if ratios[fastest] >= target else "MISSED"
    print(f"  {ratios[fastest]:.2f}x the fastest exact peer, {fastest}; target {target}x {verdict}")
    return ratios


def report_threads(names):
    print(f"a plain read: {scaling.plain_read(1) / scaling.plain_read(os.cpu_count()):.2f}x on all")
    for name in names or USUAL:
        one, every = (measure("lloyd", "truemeans", name, threads=count) for count in (1, None))
        print(
            f"{name:10}{one.seconds * 1e3:10.1f} ms on one thread"
            f"{one.seconds / every.seconds:6.2f}x on all"
        )


def side_by_side(options):
    names = options.names or USUAL
    table = {name: found for name in names if (found := compare(options.job, name, options.peers))}
    if table:
        least = [min(ratios.values()) for ratios in table.values()]
        print(f"\ngeometric mean {statistics.geometric_mean(least):.1f}x")
    if options.chart:
        chart.draw_ratios(table, options.chart)


JOBS = {
    "lloyd": side_by_side,
    "assign": side_by_side,
    "threads": lambda options: report_threads(options.names),
    "scaling": lambda options: scaling.report(options.names),
    "sweep": lambda options: sweep.report(options.names),
    "quality": lambda options: quality.report(options.names),
    "startup": lambda _: startup.report(),
    "search": lambda options: seeded.report(options.names, options.chart),
    "seeding": lambda options: seeded.report_seeding(options.names),
    "recall": lambda options: seeded.report_recall(options.names),
    "optimum": lambda options: classic.report_optimum(options.data),
    "planted": lambda options: classic.report_planted(options.data),
    "estimators": lambda options: estimators.report(options.names),
    "interfaces": lambda options: interfaces.report(options.names),
    "cosine": lambda options: features.report_cosine(options.names),
    "batch": lambda _: features.report_batch(),
    "nearest": lambda options: features.report_nearest(options.names),
    "sizes": lambda options: features.report_sizes(options.data),
    "commands": lambda _: command_line.report(),
    "tables": lambda _: labelled_tables.report(),
    "large": lambda _: large.report(),
    "dask": lambda options: cluster.report(options.names),
    "spilling": lambda _: cluster.report_spilling(),
    "streaming": lambda _: large.report_streaming(),
    "sources": lambda _: large.report_sources(),
    "column": lambda _: classic.report_one_column(),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("job", choices=JOBS)
    parser.add_argument(
        "names", nargs="*", help=f"{', '.join(WORKLOADS)}; for sweep and quality, words to match"
    )
    parser.add_argument("--peers", nargs="*", default=list(CONTENDERS["lloyd"])[1:])
    parser.add_argument("--chart", help="for lloyd and search: a picture to write")
    parser.add_argument(
        "--data", type=Path, help="for optimum, planted and sizes: the classic sets' folder"
    )
    options = parser.parse_args()
    if options.job not in ("sweep", "quality") and (unknown := set(options.names) - set(WORKLOADS)):
        parser.error(f"no workload is called {min(unknown)}")
    if options.job in ("optimum", "planted", "sizes") and options.data is None:
        parser.error("this job needs --data; benchmarks/classic.py describes the folder")
    JOBS[options.job](options)


if __name__ == "__main__":
    main()
