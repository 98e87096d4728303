"""Draws time against SSE, with a panel for each workload."""

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

OUR_COLOUR = "#0b5fa5"
PEER_STYLES = [("s", "#d55e00"), ("^", "#009e73"), ("D", "#cc79a7"), ("v", "#777777")]


def draw(table, efforts, path):
    figure = Figure((2.7 * len(table), 3.5), layout="constrained")
    panels = figure.subplots(1, len(table), squeeze=False)[0]
    for panel, (name, points) in zip(panels, table.items(), strict=True):
        ours = zip(*(points[effort] for effort in efforts), strict=True)
        panel.plot(*ours, "o-", color=OUR_COLOUR, label=f"truemeans: {', '.join(efforts)}")
        peers = [contender for contender in points if contender not in efforts]
        for peer, (marker, colour) in zip(peers, PEER_STYLES, strict=True):
            panel.plot(*points[peer], marker, color=colour, label=peer)
        panel.set(title=name, xscale="log", xlabel="seconds")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("SSE above e-means', %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path, dpi=110)
