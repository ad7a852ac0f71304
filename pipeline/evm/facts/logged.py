"""The transfers that logs tell of, for a whole batch at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.evm.events import TRANSFERS, Event, Place, events
from pipeline.evm.facts import text
from pipeline.evm.facts.keys import COIN, KEY_MULTIPLIER, NO_ADDRESS, ZERO_ADDRESS, MoveKind
from pipeline.evm.facts.ways import Flags, Integers, Keys, Ways
from storage.types.batch import positions_of

Floats = NDArray[np.float64]

_LAYOUTS = events(*TRANSFERS)
_KEYS = {event: np.uint64(event.key) for event in _LAYOUTS}
_KINDS = {"wrap": MoveKind.WRAP, "unwrap": MoveKind.UNWRAP}
_TYPES = (np.int64, np.int64, np.uint8, *[np.uint64] * 4, np.float64)


@dataclass(frozen=True)
class Moves:
    """Transfers, as columns."""

    row: Integers
    place: Integers  # the log's position in the batch; negative as in `keys.VALUE_PLACE`
    kind: NDArray[np.uint8]
    token: Keys
    token_id: Keys  # a hash of it; 0 where there is none
    payer: Keys
    receiver: Keys
    amount: Floats

    @classmethod
    def of(cls, row: Integers, *others: Any) -> "Moves":
        """Take an array or one value for each column."""
        columns = zip((row, *others), _TYPES, strict=True)
        return cls(*(np.full(len(row), column, dtype) for column, dtype in columns))

    @classmethod
    def joined(cls, parts: list["Moves"]) -> "Moves":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, picks: Flags | Integers) -> "Moves":
        return Moves(*(column[picks] for column in vars(self).values()))


NO_MOVES = Moves(*(np.empty(0, dtype) for dtype in _TYPES))


@dataclass(frozen=True)
class Logs:
    """A batch's logs, with the columns that `Facts` keeps of them."""

    table: pa.Table
    row: Integers
    address: Keys
    event: Keys
    topic_count: NDArray[np.uint8]
    topics: Keys
    words: Floats

    def fitting(self, event: Event, key: np.uint64) -> Integers:
        logs = np.flatnonzero(self.event == key)
        logs = logs[self.topic_count[logs] == event.topic_count]
        if event.word_count:
            logs = logs[~np.isnan(self.words[logs, event.word_count - 1])]
        return np.asarray(logs, np.int64)

    def digits(self, logs: Integers, column: str, at: Integers | int = 0) -> text.Characters:
        """One word of each log as text, shaped (logs, 66), after two characters of no meaning."""
        offsets, characters = text.buffers(self.table[column])
        windows = np.lib.stride_tricks.sliding_window_view(characters, 66)
        return np.ascontiguousarray(windows[offsets[logs] + 64 * at])

    def argument(self, logs: Integers, place: Place) -> text.Characters:
        if place.indexed:
            return self.digits(logs, f"topic{place.at}")
        return self.digits(logs, "data", place.at)

    def party(self, logs: Integers, place: Place | None) -> Keys | int:
        if place is None:
            return ZERO_ADDRESS
        if place.indexed:
            return np.asarray(self.topics[logs, place.at - 1])
        return text.address_keys(*text.rows_as_column(self.argument(logs, place)))


def logged_moves(logs: Logs, ways: Ways) -> tuple[Moves, Flags]:
    """The moves in no particular order, and which logs are only bookkeeping."""
    moves = Moves.joined([NO_MOVES, *(_read(logs, event, ways) for event in _LAYOUTS)])
    bookkeeping = ways.among("fee_logs", logs.address, logs.row)
    row, token, kind = moves.row, moves.token, moves.kind
    kept = ~bookkeeping[moves.place]
    if (punk := ways.among("punks", token, row)).any():
        _name_buyers(moves, np.flatnonzero(punk))
        kept &= ~punk | (kind != MoveKind.TOKEN)
    erc20 = kept & (kind == MoveKind.TOKEN)
    coin = erc20 & (ways.among("coin_loggers", token, row) | ways.among("coin_tokens", token, row))
    fee = erc20 & ways.among("fee_collectors", moves.receiver, row)
    fee |= coin & ways.among("fee_collectors", moves.payer, row)
    kept &= ~fee & ~(coin & (moves.amount == 0))
    bookkeeping |= ways.among("coin_loggers", logs.address, logs.row)
    bookkeeping[moves.place[fee | coin]] = True
    kind[coin], token[coin] = MoveKind.COIN, COIN
    if len(early := np.flatnonzero(erc20 & ways.among("early_nfts", token, row))):
        kind[early], moves.amount[early] = MoveKind.NFT, 1
        moves.token_id[early] = _hashed(logs.digits(moves.place[early], "data"))
    kept[_mark_wraps(moves, ways)] = False
    return moves if kept.all() else moves[kept], bookkeeping


def _read(logs: Logs, event: Event, ways: Ways) -> Moves:
    """Take the logs of one layout at their word."""
    at, places = logs.fitting(event, _KEYS[event]), event.places
    if len(at) and event.role != "transfer":
        field = "punks" if event.role == "punk" else "wrapped"
        at = at[ways.among(field, logs.address[at], logs.row[at])]
    elif len(at) and event.form == "erc1155":
        at = at[~ways.among("punks", logs.address[at], logs.row[at])]
    ids: Keys | int = 0
    amounts: Floats | int = 1
    if len(at) and "ids" in places:
        at, ids, amounts = _items(logs, at, places["ids"], places["amounts"])
    if not len(at):
        return NO_MOVES
    if "id" in places:
        ids = _hashed(logs.argument(at, places["id"]))
    if "amount" in places:
        amounts = _unsigned(logs.words[at, places["amount"].at])
    kind = _KINDS.get(event.role, MoveKind.TOKEN if event.form == "erc20" else MoveKind.NFT)
    parties = (logs.party(at, places.get(name)) for name in ("from", "to"))
    return Moves.of(logs.row[at], at, kind, logs.address[at], ids, *parties, amounts)


def _items(logs: Logs, at: Integers, *arrays: Place) -> tuple[Integers, Keys, Floats]:
    """The log, id and amount of each item of the batches whose two arrays are whole and alike."""
    offsets, _ = text.buffers(logs.table["data"])
    size = (offsets[at + 1] - offsets[at] - 2) // 64
    heads = np.stack([logs.words[at, place.at] / 32 for place in arrays])
    sound = ((heads >= 0) & (heads < size) & (heads == np.floor(heads))).all(axis=0)
    at, size, starts = at[sound], size[sound], heads[:, sound].astype(np.int64)
    count, other = (_numbers(logs.digits(at, "data", start)) for start in starts)
    counts = np.where((count == other) & (starts.max(axis=0) + count < size), count, 0)
    lengths = counts.astype(np.int64)
    at = np.repeat(at, lengths)
    ids, amounts = (logs.digits(at, "data", positions_of(start + 1, lengths)) for start in starts)
    return at, _hashed(ids), _numbers(amounts)


def _unsigned(words: Floats) -> Floats:
    return np.where(words < 0, words + 2.0**256, words)


def _numbers(digits: text.Characters) -> Floats:
    return _unsigned(text.leading_words(*text.rows_as_column(digits), 1)[:, 0])


def _hashed(digits: text.Characters) -> Keys:
    keys = np.zeros(len(digits), np.uint64)
    for part in np.ascontiguousarray(digits[:, 2:]).view(np.uint64).T:
        keys = (keys ^ part) * np.uint64(KEY_MULTIPLIER)
        keys ^= keys >> np.uint64(29)
    return keys | np.uint64(1)


def combined(*columns: NDArray[Any]) -> Keys:
    """One key for the values of some columns of 64 bits."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = (keys ^ column.view(np.uint64)) * np.uint64(KEY_MULTIPLIER)
        keys ^= keys >> np.uint64(29)
    return keys


def _name_buyers(moves: Moves, punks: Integers) -> None:
    """An accepted bid is logged as a sale to nobody; only the `Transfer` names the buyer."""
    named = moves.kind[punks] == MoveKind.TOKEN
    sale = combined(moves.row[punks], moves.token[punks], moves.payer[punks])
    sales, sale_of = np.unique(sale, return_inverse=True)
    receiver = moves.receiver[punks]
    least, most = np.full(len(sales), ~np.uint64(0)), np.zeros(len(sales), np.uint64)
    np.minimum.at(least, sale_of[named], receiver[named])
    np.maximum.at(most, sale_of[named], receiver[named])
    buyer = np.where(least == most, least, np.uint64(NO_ADDRESS))[sale_of]
    moves.receiver[punks] = np.where(~named & (receiver == ZERO_ADDRESS), buyer, receiver)


def _mark_wraps(moves: Moves, ways: Ways) -> Integers:
    """Mark the wrapped coin's mints and burns, and list those that another log tells of too."""
    at: Integers = np.flatnonzero((moves.payer == ZERO_ADDRESS) | (moves.receiver == ZERO_ADDRESS))
    at = at[ways.among("wrapped", moves.token[at], moves.row[at]) & (moves.token_id[at] == 0)]
    plain = moves.kind[at] == MoveKind.TOKEN
    if not plain.any():
        return NO_MOVES.place
    keys = combined(moves.row[at], moves.payer[at], moves.receiver[at], moves.amount[at])
    repeated, at = np.isin(keys[plain], keys[~plain]), at[plain]
    moves.kind[at[ways.has("unwraps_as_burns", True, moves.row[at])]] = MoveKind.UNWRAP
    moves.kind[at[moves.payer[at] == ZERO_ADDRESS]] = MoveKind.WRAP
    return np.compress(repeated, at)
