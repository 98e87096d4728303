"""Set up .venv if need be, and run one task in it: python3 tasks.py TASK [ARGUMENTS]"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# What each task installs, and what it then runs.
TASKS = {
    "demo": (".", ["-m truemeans fit examples/penguins.csv -k 3 --report penguins.html"]),
    "test": (".[test]", ["-m pytest -n auto --maxprocesses 4 --dist loadgroup"]),
    "lint": (".[lint]", ["-m ruff check", "-m ruff format --check", "-m mypy"]),
    "stress": (".[test]", ["-m stress.differential"]),
    "fuzz": (".[fuzz]", ["-m stress.fuzz"]),
    "gpu-check": (".[test,gpu]", ["-m pytest tests/backends/gpu -n 2"]),
    "gpu": (".[test,gpu,gpu-benchmarks]", ["-m pytest tests/backends/gpu", "-m benchmarks.gpu"]),
    "benchmark": (".[benchmarks]", ["-m benchmarks"]),
}


def main(task="", *arguments):
    if task not in TASKS:
        return f"{__doc__}\nTASK is one of: {', '.join(TASKS)}"
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    package, commands = TASKS[task]
    install = ["-m", "pip", "install", "--quiet", "-c", "constraints.txt", "-e", package]
    for words in [install, *([*command.split(), *arguments] for command in commands)]:
        if status := subprocess.call([PYTHON, *words], cwd=ROOT):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
