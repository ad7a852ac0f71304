"""What is known of tokens. Each is a row of the `tokens` table, and a hot entry that finds it.

Entry:  b"T" | chain id, u64 big-endian | address -> the row's seq and the token (MessagePack)
"""

from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from storage.files.hot import Entries
from storage.types.batch import RecordKind
from storage.types.schema import TOKEN_FACTS, numbers
from storage.types.values import Token

TOKEN = b"T"

_from_json = msgspec.json.Decoder(Token).decode
_from_entry = msgspec.msgpack.Decoder(tuple[int, Token]).decode


def _key(chain_id: int, address: str) -> bytes:
    return TOKEN + chain_id.to_bytes(8) + address.encode()


def get_token(entries: Entries, chain_id: int, address: str) -> tuple[int, Token] | None:
    stored = entries.get(_key(chain_id, address))
    return _from_entry(stored) if stored else None


def put_token(entries: Entries, chain_id: int, seq: int, token: Token) -> None:
    entries.put(*token_entry(chain_id, seq, token))


def token_entry(chain_id: int, seq: int, token: Token) -> tuple[bytes, bytes]:
    return _key(chain_id, token.address), msgspec.msgpack.encode((seq, token))


def read_tokens(entries: Entries, chain_id: int | None) -> Iterator[tuple[int, Token]]:
    """Yield the tokens of a chain, or of all, each after its row's seq."""
    prefix = TOKEN if chain_id is None else _key(chain_id, "")
    return (_from_entry(stored) for _, stored in entries.items(prefix))


def tokens_in(records: pa.Table) -> Iterator[tuple[int, int, Token]]:
    """Yield the position, the chain and the token of each record that tells of one."""
    for position in np.flatnonzero(numbers(records["kind"]) == RecordKind.TOKEN).tolist():
        chain_id, text = (records[name][position].as_py() for name in ("chain_id", "token"))
        yield position, chain_id, _from_json(text)


def news_of_tokens(entries: Entries, records: pa.Table) -> list[int]:
    """List the last record of each token, unless it says what the shard knows already."""
    last = {(chain, token.address): (at, token) for at, chain, token in tokens_in(records)}
    held = {place: get_token(entries, *place) for place in last}
    return [at for place, (at, token) in last.items() if token not in (held[place] or ())]


def with_token_columns(records: pa.Table) -> pa.Table:
    """Spell out the `token` of records that all have one."""
    tokens = [_from_json(text) for text in records["token"].to_pylist()]
    for field in TOKEN_FACTS:
        values = [getattr(token, field.name) for token in tokens]
        records = records.append_column(field, pa.array(values, field.type))
    return records
