"""The engine's side of the runtime."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig


class Runtime:
    """One for each writing process."""

    def __init__(self, config: GolemConfig, data_dir: Path) -> None:
        self._config = config
        self._data_dir = data_dir

    def extra_signals(self, facts: Any) -> dict[str, NDArray[np.float32]]:
        return {}

    def committed(self, report: Any) -> None:
        pass

    def close(self) -> None:
        pass
