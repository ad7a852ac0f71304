"""Results as terminal text. Each module loads on first use, because rich is slow to import."""

import importlib.util
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.interfaces.cli.render import backtest as backtest
    from pipeline.interfaces.cli.render import explanation as explanation
    from pipeline.interfaces.cli.render import investigation as investigation
    from pipeline.interfaces.cli.render import labels as labels
    from pipeline.interfaces.cli.render import memories as memories
    from pipeline.interfaces.cli.render import queue as queue
    from pipeline.interfaces.cli.render import status as status
else:

    def __getattr__(name: str) -> object:
        if not importlib.util.find_spec(f"{__name__}.{name}"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{__name__}.{name}")
