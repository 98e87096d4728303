"""python -m benchmarks JOB [WORKLOAD ...]"""

import argparse
import statistics

from benchmarks import startup, sweep
from benchmarks.contenders import CONTENDERS, INEXACT
from benchmarks.measure import measure
from benchmarks.workloads import WORKLOADS

ASSIGN_TARGET = 1.5


def compare(job, name, peers):
    """Print each contender's figures, and give our ratio to the fastest exact peer."""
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
    target = WORKLOADS[name].target if job == "lloyd" else ASSIGN_TARGET
    verdict = "met" if ratios[fastest] >= target else "MISSED"
    print(f"  {ratios[fastest]:.2f}x the fastest exact peer, {fastest}; target {target}x {verdict}")
    return ratios[fastest]


def scaling(name):
    one, every = (measure("lloyd", "truemeans", name, threads=count) for count in (1, None))
    print(
        f"{name:10}{one.seconds * 1e3:10.1f} ms on one thread"
        f"{one.seconds / every.seconds:6.2f}x on all"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("job", choices=["lloyd", "assign", "threads", "sweep", "startup"])
    parser.add_argument(
        "names", nargs="*", help=f"{', '.join(WORKLOADS)}; for sweep, words to match"
    )
    parser.add_argument("--peers", nargs="*", default=list(CONTENDERS["lloyd"])[1:])
    options = parser.parse_args()
    names = options.names or [name for name in WORKLOADS if name != "huge"]
    if options.job == "sweep":
        sweep.report(options.names)
    elif options.job == "startup":
        startup.report()
    elif unknown := set(names) - set(WORKLOADS):
        parser.error(f"no workload is called {min(unknown)}")
    elif options.job == "threads":
        for name in names:
            scaling(name)
    elif ratios := [
        ratio for name in names if (ratio := compare(options.job, name, options.peers))
    ]:
        print(f"\ngeometric mean {statistics.geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
