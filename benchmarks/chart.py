"""The pictures in the README and the manual."""

import math

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

OUR_COLOUR = "#0b5fa5"
PEER_STYLES = [("s", "#d55e00"), ("^", "#009e73"), ("D", "#cc79a7"), ("v", "#777777")]
LIBRARIES = {
    "scikit-learn": ["scikit-learn", "elkan"],
    "faiss": ["faiss"],
    "intelex": ["intelex"],
    "mlpack or SciPy": ["pelleg-moore", "hamerly", "scipy"],
}


def draw_ratios(table, path):
    """Our speed over each library's best variant, with a column for each workload."""
    figure = Figure((9.5, 3.1), layout="constrained")
    panel = figure.subplots()
    least = [min(ratios.values()) for ratios in table.values()]
    bars = panel.bar(list(table), least, 0.6, color=OUR_COLOUR, label="over the fastest peer")
    panel.bar_label(bars, fmt="{:.1f}x", padding=-14, color="white", size=8)
    for (library, variants), (marker, colour) in zip(LIBRARIES.items(), PEER_STYLES, strict=True):
        bests = [min(ratios.get(each, math.inf) for each in variants) for ratios in table.values()]
        panel.plot(bests, marker, color=colour, markersize=4, label=f"over {library}")
    panel.set(yscale="log", ylim=(1, None), ylabel="times as fast")
    panel.set_title("Lloyd's algorithm from the same start, on two cores", size=10)
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.yaxis.set_major_formatter("{x:g}")
    panel.yaxis.set_minor_formatter(NullFormatter())
    panel.tick_params(labelsize=9)
    panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)


def draw(table, efforts, path):
    """Time against SSE, with a panel for each workload."""
    figure = Figure((2.7 * len(table), 3.5), layout="constrained")
    panels = figure.subplots(1, len(table), squeeze=False)[0]
    for panel, (name, points) in zip(panels, table.items(), strict=True):
        ours = zip(*(points[effort] for effort in efforts), strict=True)
        panel.plot(*ours, "o-", color=OUR_COLOUR, label=f"truemeans: {', '.join(efforts)}")
        peers = [contender for contender in points if contender not in efforts]
        for peer, (marker, colour) in zip(peers, PEER_STYLES, strict=False):
            panel.plot(*points[peer], marker, color=colour, label=peer)
        panel.set(title=name, xscale="log", xlabel="seconds")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("SSE above e-means', %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path, dpi=110)
