"""The commands and their arguments. Each one's module is imported only when it runs."""

import argparse
from typing import Any

from truemeans.cli import arguments
from truemeans.cli.arguments import at_least
from truemeans.core.choices import EMPTY_RULES


def add_all(commands: Any) -> None:
    for add_command in (_fit, _predict, _choose_k, _contest, _compile):
        add_command(commands)


def _fit(commands: Any) -> None:
    parser = commands.add_parser(
        "fit",
        help="cluster the rows of a table",
        usage="%(prog)s FILE -k K [options]",
        description="Cluster the rows of a table by its columns of measurements.",
    )
    parser.add_argument("-k", type=at_least(1), help="the number of clusters")
    add = arguments.add_outputs(parser, writes_rows=True)
    add("--model", metavar="FILE", help="save the model, for `truemeans predict`")
    add("--plot", metavar="FILE", help="draw the clusters, as .png or .svg")
    add("--steps", metavar="FILE", help="draw the start and each iteration; try --init random")
    add("--report", metavar="FILE.html", help="write a page that describes each cluster")
    add = arguments.add_clustering(parser)
    add(
        "--init",
        default="auto",
        metavar="FILE",
        help="a table of starting centres; a model, to carry on its recipe and numbers;"
        " k-means++ or random",
    )
    counts, amounts = arguments.one_or_several(at_least(0)), arguments.one_or_several(float)
    add(
        "--min-size",
        type=counts,
        metavar="N",
        help="the fewest rows in a cluster; or N,N,... for each",
    )
    add("--max-size", type=counts, metavar="N", help="the most rows in a cluster")
    add("--min-weight", type=amounts, metavar="W", help="the least total of --weights in a cluster")
    add("--max-weight", type=amounts, metavar="W", help="the most")
    add("--max-iter", type=at_least(0), default=300, metavar="N", help="300 by default")
    add("--tol", type=float, help="stop once the centres move by this share of the variance")
    add("--stability", action=argparse.BooleanOptionalAction, help="by default, if it is quick")
    add("--device", help="cuda, to fit on a GPU")
    add("--checkpoint", metavar="FILE", help="keep the state here, and resume from it")
    add("--empty", choices=EMPTY_RULES, help="what becomes of an empty cluster's centre")
    arguments.add_table(parser)
    parser.set_defaults(module="fit")


def _predict(commands: Any) -> None:
    parser = commands.add_parser(
        "predict",
        help="apply a saved model to a table",
        usage="%(prog)s MODEL FILE [options]",
        description="Give each row its nearest centre, matching columns by name. Without -o,"
        " --json or --report, the rows go to standard output.",
    )
    parser.add_argument("model", metavar="MODEL", help="from `truemeans fit --model`")
    add = arguments.add_outputs(parser, writes_rows=True)
    add("--report", metavar="FILE.html", help="write a page that describes these rows by cluster")
    parser.add_argument(
        "--columns",
        action="append",
        metavar="A,B,...",
        help="to use in place of the model's, in order",
    )
    parser.add_argument("--weights", metavar="COLUMN", help="show each cluster's total of this")
    parser.add_argument("--threads", type=at_least(1), metavar="N", help="by default, all cores")
    parser.add_argument("--device", help="cuda, to work on a GPU")
    arguments.add_table(parser)
    parser.set_defaults(module="predict")


def _choose_k(commands: Any) -> None:
    parser = commands.add_parser(
        "choose-k",
        help="suggest a number of clusters",
        usage="%(prog)s FILE [options]",
        description="Cluster a table for each k in a range, and suggest one.",
    )
    parser.add_argument("--min-k", type=at_least(1), default=2, metavar="K", help="2 by default")
    parser.add_argument(
        "--max-k", type=at_least(2), metavar="K", help="by default, 8 more than the least"
    )
    add = arguments.add_outputs(parser, writes_rows=False)
    add("--plot", metavar="FILE", help="draw the curves, as .png or .svg")
    arguments.add_clustering(parser)
    arguments.add_table(parser)
    parser.set_defaults(module="choose_k")


def _contest(commands: Any) -> None:
    parser = commands.add_parser(
        "contest",
        help="solve Yandex contest 69765, problem D",
        description="Read n, n points, k and k starting centres, one to a line. Run Lloyd's"
        " algorithm to convergence, and print the centres in their starting order.",
    )
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="by default, standard input"
    )
    parser.add_argument(
        "--judge", metavar="ANSWER", help="score the k centres in this file instead"
    )
    parser.add_argument("--steps", metavar="FILE", help="draw each iteration, as .png or .svg")
    parser.set_defaults(module="contest")


def _compile(commands: Any) -> None:
    parser = commands.add_parser(
        "compile",
        help="compile the kernels now, so that no fit waits for them",
        description="Fill the cache of compiled kernels. NUMBA_CACHE_DIR chooses its folder.",
    )
    parser.add_argument(
        "--portable",
        action="store_true",
        help="for every processor of this architecture, as a Docker image needs",
    )
    parser.set_defaults(module="compile")
