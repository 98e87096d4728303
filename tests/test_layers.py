import ast
from pathlib import Path

import truemeans

# A module may import only from its own layer and those after it.
LAYERS = """
    __init__ __main__ cli pictures tables estimators batching api choosing intake fitting starting
    checkpoints result model labelling distances on_dask on_gpu settings options inputs progress
    formats source directions passes plan resources algorithms datasets gpu cpu storage drafts
    paging machine matrices limits protocols names olympiad
""".split()  # noqa: SIM905
PEERS = {"sklearn", "faiss", "scipy", "mlpack"}


def imports():
    root = Path(truemeans.__file__).parent
    for path in root.rglob("*.py"):
        layer = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
                yield from (
                    (layer, ".".join([*prefix, alias.name]).split(".")) for alias in node.names
                )


def test_imports_run_one_way():
    ours = {(layer, name[1]) for layer, name in imports() if name[0] == "truemeans"}
    upward = {(a, b) for a, b in ours if b != "__version__" and LAYERS.index(b) < LAYERS.index(a)}
    assert ("source", "plan") in ours
    assert not upward


def test_no_peer_is_imported():
    assert not PEERS & {name[0] for layer, name in imports() if layer != "estimators"}


def test_the_estimators_take_only_their_contract_from_scikit_learn():
    taken = {".".join(name[:2]) for _, name in imports() if name[0] in PEERS}
    assert taken == {"sklearn.base", "sklearn.exceptions", "sklearn.utils"}
