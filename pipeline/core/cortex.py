"""The cortical state: 256 bytes that workers write and any process reads without a lock.

File, little-endian:  magic and version | the fields of `_LAYOUT` | crc32 of all before it

A write replaces the whole block in one call, so a reader that sees a good checksum has one
moment's values. Writers take turns through a file lock. The block is a live view, not a record:
it is never synced, and a damaged one is started afresh.
"""

import fcntl
import math
import os
import struct
import threading
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from pipeline.core.affect import BehavioralPhase, PadVector, PlutchikEmotion
from pipeline.core.errors import UsageError
from pipeline.core.taint import terminal_safe
from pipeline.core.tiers import CognitiveTier

BLOCK_BYTES = 256
CATEGORIES = 16
_MAGIC = b"GCX\x01"
_REGIME_BYTES = 63
_ATTEMPTS = 20


class CorticalSnapshot(msgspec.Struct, frozen=True, kw_only=True):
    """The block at one moment. The engine's fields describe the latest batch of any worker."""

    # Written by the engine.
    updated_at: float = 0.0
    chain_id: int = 0
    block_number: int = 0
    chain_time: int = 0
    tick: int = 0
    regime: str = ""
    regime_confidence: float = 0.0
    gas_gwei: float = 0.0
    surprise_rate: float = 0.0
    universe_size: int = 0
    active_count: int = 0
    watched_count: int = 0
    inference_budget_remaining: float = 0.0
    current_tier: CognitiveTier = CognitiveTier.T0
    extension_failures: int = 0
    # Written by extensions.
    pleasure: float = 0.0
    arousal: float = 0.0
    dominance: float = 0.0
    primary_emotion: PlutchikEmotion = PlutchikEmotion.ANTICIPATION
    aggregate_accuracy: float = 0.0
    accuracy_trend: int = 0
    pending_predictions: int = 0
    economic_vitality: float = 1.0
    epistemic_vitality: float = 1.0
    stochastic_vitality: float = 1.0
    behavioral_phase: BehavioralPhase = BehavioralPhase.THRIVING
    creative_mode: int = 0
    fragments_captured: int = 0
    last_novel_prediction_tick: int = 0
    compounding_momentum: float = 0.0
    category_accuracies: tuple[float, ...] = (0.0,) * CATEGORIES

    @property
    def pad(self) -> PadVector:
        return PadVector(self.pleasure, self.arousal, self.dominance)

    @property
    def vitality(self) -> float:
        return self.economic_vitality * self.epistemic_vitality * self.stochastic_vitality

    def describe(self) -> dict[str, str]:
        """Give rows for a terminal, leaving out what nobody has written."""
        rows = {
            "latest": f"scored in chain {self.chain_id}, block {self.block_number:,}",
            "regime": terminal_safe(self.regime) or "not known yet",
            "gas": f"{self.gas_gwei:.3g} gwei" if self.gas_gwei else "not known",
            "surprise": f"{self.surprise_rate:.1%} of recent transactions behave in a new way",
            "attention": f"in the latest run: {self.universe_size:,} scored, "
            f"{self.active_count:,} alerts waiting for an analyser, "
            f"{self.watched_count:,} addresses watched",
        }
        if self.inference_budget_remaining or self.current_tier:
            left = self.inference_budget_remaining
            rows["analysis"] = f"last tier {self.current_tier.name}, ${left:.2f} left today"
        if any(self.pad) or self.behavioral_phase:
            rows["mood"] = f"{self.primary_emotion.name}, {self.behavioral_phase.name}".lower()
        if self.extension_failures:
            rows["extensions"] = f"{self.extension_failures:,} failed calls"
        return rows


# In the order of the snapshot's fields.
_LAYOUT = struct.Struct(
    f"<4s dqqqQ {_REGIME_BYTES}s fff IHH fBI  fffB fbI fffB BIQ f {CATEGORIES}f"
)


def _path(data_dir: Path | str) -> Path:
    return Path(data_dir) / "runtime" / "cortex"


def _encode(state: CorticalSnapshot) -> bytes:
    *fields, categories = msgspec.structs.astuple(state)
    values = (f.encode(errors="replace") if isinstance(f, str) else f for f in fields)
    body = _LAYOUT.pack(_MAGIC, *values, *categories).ljust(BLOCK_BYTES - 4, b"\0")
    return body + zlib.crc32(body).to_bytes(4, "little")


def _decode(block: bytes) -> CorticalSnapshot | None:
    whole = len(block) == BLOCK_BYTES and block.startswith(_MAGIC)
    if not whole or zlib.crc32(block[:-4]).to_bytes(4, "little") != block[-4:]:
        return None
    _, *values = _LAYOUT.unpack_from(block)
    values[-CATEGORIES:] = [tuple(values[-CATEGORIES:])]
    fields = dict(zip(CorticalSnapshot.__struct_fields__, values, strict=True))
    fields["regime"] = fields["regime"].rstrip(b"\0").decode(errors="ignore")
    return msgspec.convert(fields, CorticalSnapshot)


def read_cortex(data_dir: Path | str) -> CorticalSnapshot | None:
    """Read a store's block; None if no worker has written one."""
    for _ in range(_ATTEMPTS):
        try:
            snapshot = _decode(_path(data_dir).read_bytes())
        except OSError:
            return None
        if snapshot is not None:
            return snapshot
        time.sleep(0.001)  # a write was under way
    return None


class CorticalState:
    """The writing side. Each field has one `write_` method, so writers do not undo each other."""

    def __init__(self, data_dir: Path | str) -> None:
        self._data_dir = data_dir
        self._lock = threading.Lock()
        self._unwritten: dict[str, Any] = {}

    def snapshot(self) -> CorticalSnapshot:
        stored = read_cortex(self._data_dir) or CorticalSnapshot()
        return msgspec.structs.replace(stored, **self._unwritten)

    def write_affect(self, pleasure: float, arousal: float, dominance: float) -> None:
        """The emotion follows from the octant."""
        pad = PadVector(pleasure, arousal, dominance).clamp()
        self._write(**pad._asdict(), primary_emotion=PlutchikEmotion.from_pad(pad))

    def write_prediction(
        self, accuracy: float, *, trend: int = 0, categories: Sequence[float] = (), pending: int = 0
    ) -> None:
        self._write(
            aggregate_accuracy=_share(accuracy),
            accuracy_trend=trend,
            category_accuracies=(*categories, *[0.0] * (CATEGORIES - len(categories))),
            pending_predictions=pending,
        )

    def write_mortality(
        self,
        economic: float,
        epistemic: float,
        stochastic: float,
        *,
        phase: BehavioralPhase | None = None,
    ) -> None:
        """Without `phase`, it follows from the product of the three vitalities."""
        clocks = [_share(clock) for clock in (economic, epistemic, stochastic)]
        derived = BehavioralPhase.from_vitality(math.prod(clocks))
        self._write(
            economic_vitality=clocks[0],
            epistemic_vitality=clocks[1],
            stochastic_vitality=clocks[2],
            behavioral_phase=derived if phase is None else BehavioralPhase(phase),
        )

    def write_creative(self, mode: int, fragments: int, last_novel_tick: int) -> None:
        self._write(
            creative_mode=mode,
            fragments_captured=fragments,
            last_novel_prediction_tick=last_novel_tick,
        )

    def write_derived(self, momentum: float) -> None:
        self._write(compounding_momentum=momentum)

    def write_engine(self, **fields: float | str) -> None:
        """For the runtime alone: the fields marked as the engine's."""
        self._write(**fields, updated_at=time.time())

    def _write(self, **fields: Any) -> None:
        try:
            if any(isinstance(v, float) and not math.isfinite(v) for v in fields.values()):
                raise struct.error("not a finite number")
            _encode(CorticalSnapshot(**fields))
        except (struct.error, OverflowError) as error:
            raise UsageError(f"the cortical state cannot hold {fields}: {error}") from None
        with self._lock:
            self._unwritten = self._unwritten | fields
            if self._flush():
                self._unwritten = {}

    def _flush(self) -> bool:
        """A full disk or a stopped worker must not stop this one: the next write tries again."""
        path = _path(self._data_dir)
        try:
            path.parent.mkdir(exist_ok=True)
            file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                _lock_soon(file)
                stored = _decode(os.pread(file, BLOCK_BYTES, 0)) or CorticalSnapshot()
                os.pwrite(file, _encode(msgspec.structs.replace(stored, **self._unwritten)), 0)
            finally:
                os.close(file)
        except OSError:
            return False
        return True


def _lock_soon(file: int) -> None:
    for _ in range(_ATTEMPTS):
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.0005)
    raise TimeoutError


def _share(value: float) -> float:
    return min(max(float(value), 0.0), 1.0)
