"""`python -m benchmarks [TOPIC...]` prints the figures in the docs; with no topic, all of them."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path


def topics() -> list[str]:
    folder = Path(__file__).parent
    names = [module.name for module in pkgutil.iter_modules([str(folder)]) if not module.ispkg]
    return [name for name in names if "\ndef main(" in (folder / f"{name}.py").read_text()]


def run_topics(wanted: list[str]) -> int:
    if unknown := sorted(set(wanted) - set(topics())):
        sys.exit(f"no benchmark is called {', '.join(unknown)}; there are {', '.join(topics())}")
    if len(wanted) == 1:
        sys.argv = sys.argv[:1]
        importlib.import_module(f"benchmarks.{wanted[0]}").main()
        return 0
    failures = 0
    for topic in wanted or topics():
        print(f"\n== {topic} ==", flush=True)
        # A process each, so that one's threads and memory cannot colour the next one's figures.
        failures += subprocess.call([sys.executable, "-m", "benchmarks", topic]) != 0
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(run_topics(sys.argv[1:]))
