"""Extensions' triage signals, checked before they reach the scores."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.core.errors import ExtensionError, GolemError
from pipeline.learning.triage.weights import EXTENSION_PREFIX
from pipeline.runtime.extensions.host import Host
from storage import Batch

Signals = dict[str, NDArray[np.float32]]

# Each becomes a stored column for good.
_MAX_SIGNALS = 16


class ExtensionSignals:
    def __init__(self, host: Host, on_error: Callable[[GolemError], None]) -> None:
        self._host = host
        self._on_error = on_error
        self._owners: dict[str, str] = {}

    def of(self, batch: Batch) -> Signals:
        """An extension that fails has no opinion on this batch."""
        registry, signals = self._host.registry, Signals()
        for extension in registry.having("signals"):
            try:
                given = registry.call(
                    extension, "signals", batch.transactions, batch.logs, gives=Mapping
                )
                signals |= self._checked(extension.name, given or {}, batch.transactions.num_rows)
            except ExtensionError as error:
                self._on_error(error)
        return signals

    def _checked(self, extension: str, given: Mapping[Any, Any], rows: int) -> Signals:
        try:
            return {self._column(extension, k): _strengths(k, v, rows) for k, v in given.items()}
        except Exception as problem:
            error = ExtensionError(extension, f"signals: {problem}")
            self._host.report(error, "signals")
            raise error from None

    def _column(self, extension: str, name: str) -> str:
        if not re.fullmatch("[a-z][a-z0-9_]{0,39}", name):
            raise ValueError(f"the name {name!r} must be lower-case letters, digits and '_'")
        if name not in self._owners and len(self._owners) >= _MAX_SIGNALS:
            raise ValueError(f"{name} is one more than the {_MAX_SIGNALS} signals allowed")
        if self._owners.setdefault(name, extension) != extension:
            raise ValueError(f"{name} is already given by {self._owners[name]}")
        return EXTENSION_PREFIX + name


def _strengths(name: str, values: Any, rows: int) -> NDArray[np.float32]:
    strengths = np.array(values, np.float32)
    if strengths.shape != (rows,):
        raise ValueError(f"{name} has the shape {strengths.shape} for {rows} transactions")
    if ((strengths < 0) | (strengths > 1)).any():
        raise ValueError(f"{name} has values outside 0 to 1")
    return strengths
