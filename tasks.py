"""Set up .venv if need be, and run one task in it: python3 tasks.py TASK [ARGUMENTS]"""

import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# It compiles every kernel a second time.
PORTABLE = "tests/cpu/test_every_kernel.py::test_without_vector_extensions_and_with_bounds_checking"
CORE_TESTS = (
    "tests/cpu/test_every_kernel.py::test_on_this_processor tests/cpu/test_looks.py"
    " tests/cpu/test_conformance.py tests/estimators/test_handing_over.py tests/tables"
)

# What each task installs, and what it then runs.
TASKS = {
    "demo": (".", ["-m truemeans fit examples/penguins.csv -k 3 --report penguins.html"]),
    "test": (
        ".[test]",
        [f"-m pytest -n auto --maxprocesses 4 --dist loadgroup --deselect {PORTABLE}"],
    ),
    "portable": (".[test]", [f"-m pytest {PORTABLE}"]),
    "oldest": (".[oldest-test]", [f"-m pytest -n 2 {CORE_TESTS}"]),
    "lint": (".[lint]", ["-m ruff check", "-m ruff format --check", "-m mypy"]),
    "stress": (".[test]", ["-m stress.differential"]),
    "fuzz": (".[fuzz]", ["-m stress.fuzz"]),
    "gpu-check": (".[test,gpu]", ["-m pytest tests/backends/gpu -n 2"]),
    "gpu": (
        ".[test,gpu,gpu-benchmarks]",
        ["-m pytest tests/backends/gpu", "-m benchmarks.gpu", "-m benchmarks.gpu_quality"],
    ),
    "benchmark": (".[benchmarks]", ["-m benchmarks"]),
}


def oldest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [requirement.replace(">=", "==") for requirement in project["dependencies"]]


def main(task="", *arguments):
    if task not in TASKS:
        return f"{__doc__}\nTASK is one of: {', '.join(TASKS)}"
    environment = ROOT / (".venv-oldest" if task == "oldest" else ".venv")
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(environment, with_pip=True)
    package, commands = TASKS[task]
    versions = oldest_versions() if task == "oldest" else ["-c", "constraints.txt"]
    install = ["-m", "pip", "install", "--quiet", *versions, "-e", package]
    for words in [install, *([*command.split(), *arguments] for command in commands)]:
        if status := subprocess.call([python, *words], cwd=ROOT):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
