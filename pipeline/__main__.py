"""`golem`, and `python -m pipeline`."""

import gc

from pipeline.interfaces.cli.main import main
from pipeline.interfaces.cli.process import tune


def run() -> None:
    tune()
    try:
        main(prog_name="golem")
    finally:
        # Collecting numba's objects on the way out would take longer than most commands.
        gc.freeze()


if __name__ == "__main__":
    run()
