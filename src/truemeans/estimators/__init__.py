"""scikit-learn's interface. Only this folder imports scikit-learn.

Pickles name the estimators' modules, `algorithms.minibatch.Stream` and `algorithms.bisecting.Tree`,
so none of those may move without a migration.
"""

import sys
from types import ModuleType
from typing import Any

from truemeans.api.assign import assign
from truemeans.backends.dask.lazy import call_on_chunk

# A `KMeans` that 0.3.0 fitted on a Dask cluster has lazy labels, whose pickle names these two.
_MOVED: dict[str, dict[str, Any]] = {
    "truemeans.labelling": {"assign": assign},
    "truemeans.on_dask.lazy": {"_call": call_on_chunk},
}
for _name, _contents in _MOVED.items():
    vars(sys.modules.setdefault(_name, ModuleType(_name))).update(_contents)
