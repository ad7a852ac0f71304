"""The engine's fields of the cortical state."""

import numpy as np
from numpy.typing import NDArray

from pipeline.runtime.engine.report import Report
from pipeline.runtime.extensions.host import Host
from storage.files.folds import Watches

_BEHAVIOUR_SLOTS = 1 << 16
_RECENT_ROWS = 5_000
_FLOAT32_MAX = 3e38


class LiveStatus:
    """Counts start with the process. Nothing here feeds a score."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._behaviours = np.zeros(_BEHAVIOUR_SLOTS, np.uint64)
        self._recent_rows = self._recent_new = 0.0
        self._scored = 0
        self._watches = Watches()
        last = host.cortex.snapshot()
        self._chain_id = last.chain_id
        self._regimes = {last.chain_id: (last.regime, last.regime_confidence)}

    def see(self, behaviour_ids: NDArray[np.uint64]) -> None:
        slots = behaviour_ids % np.uint64(_BEHAVIOUR_SLOTS)
        new = len(np.unique(behaviour_ids[self._behaviours[slots] != behaviour_ids]))
        self._behaviours[slots] = behaviour_ids
        kept = 0.5 ** (len(behaviour_ids) / _RECENT_ROWS)
        self._recent_rows = kept * self._recent_rows + len(behaviour_ids)
        self._recent_new = kept * self._recent_new + new

    def write(self, report: Report, *, pending: int) -> None:
        for told in report.notices:
            if told.notice.kind == "regime":
                body = told.notice.body
                name = body.get("name") or body.get("summary", "")
                self._regimes[told.chain_id] = name, body.get("confidence") or 0.0
        fields = self._position(report)
        regime, confidence = self._regimes.get(self._chain_id, ("", 0.0))
        self._scored += report.scored
        if report.scored:
            fields["surprise_rate"] = self._recent_new / max(self._recent_rows, 1)
            fields["universe_size"] = min(self._scored, 2**32 - 1)
        watches = self._host.store.journal.fold(self._watches)
        self._host.cortex.write_engine(
            **fields,
            tick=self._host.events.tick,
            regime=regime,
            regime_confidence=confidence,
            active_count=min(pending, 2**16 - 1),
            watched_count=min(len(watches.in_force), 2**16 - 1),
            extension_failures=min(self._host.failures.total(), 2**32 - 1),
        )

    def _position(self, report: Report) -> dict[str, float]:
        records = report.batch.records
        held = np.flatnonzero(np.diff(report.batch.tx_offsets))
        if not len(held):
            return {}
        record = {
            name: records[name][int(held[-1])].as_py()
            for name in ("chain_id", "block_number", "timestamp", "base_fee_per_gas")
        }
        # Without a base fee, the block's last and so cheapest transaction tells the going price.
        wei = record["base_fee_per_gas"] or report.batch.transactions["gas_price"][-1].as_py()
        self._chain_id = record["chain_id"]
        return {
            "chain_id": self._chain_id,
            "block_number": record["block_number"] or 0,
            "chain_time": record["timestamp"] or 0,
            "gas_gwei": min(float(wei or 0) / 1e9, _FLOAT32_MAX),
        }
