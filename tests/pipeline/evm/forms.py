"""Hold the exact, fast and SQL forms of the decoder against each other."""

import functools
from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa

from pipeline.evm.actors import actors_of
from pipeline.evm.chains import Chains
from pipeline.evm.facts import Facts, keys
from pipeline.evm.facts.keys import COIN, MoveKind
from pipeline.evm.sql.transfers import transfers_select
from pipeline.evm.transaction import unpack
from pipeline.evm.transfers import net_changes, transfers_of
from pipeline.learning.triage.fired import place_of
from pipeline.learning.triage.flows import ROUNDING, net_flows
from pipeline.learning.triage.ragged import owners

address_key = functools.lru_cache(4096)(keys.address_key)


def database(batch, chains):
    """The three views that the select reads. A row's number stands in for its hash."""
    rows = batch.transactions.drop_columns("hash")
    tables = {"transactions": rows.append_column("hash", pa.array(np.arange(len(rows))))}
    for name, offsets in (("logs", batch.log_offsets), ("calls", batch.call_offsets)):
        table, row = getattr(batch, name), owners(offsets)
        for column in ("chain_id", "block_number"):
            table = table.append_column(column, rows[column].take(row))
        tables[name] = table.append_column("tx_hash", pa.array(row))
        if name == "logs":
            positions = pa.array(np.arange(len(row)) - offsets[row])
            tables[name] = (
                tables[name].drop_columns("log_index").append_column("log_index", positions)
            )
    exact = {
        "transactions": "REPLACE (value::BIGNUM AS value, mint::BIGNUM AS mint), "
        "call_count IS NOT NULL AS traced, NULL::DOUBLE AS coin_price",
        "logs": ", NULL::DOUBLE AS price, NULL::DOUBLE AS price_limit",
        "calls": "REPLACE (value::BIGNUM AS value)",
    }
    connection = duckdb.connect(config={"threads": 1})
    for name, table in tables.items():
        connection.register("given", table)
        connection.execute(f"CREATE TABLE {name} AS SELECT * {exact.get(name, '')} FROM given")
    connection.execute(f"CREATE VIEW transfers AS {transfers_select(chains)}")
    return connection


def agreed(batch, chains=None):
    """Give each row's exact transfers, once the other forms are seen to give the same."""
    chains = chains or Chains()
    stored, facts = unpack(batch), Facts.of(batch, chains)
    profiles = [chains[one.row["chain_id"]] for one in stored]
    exact = [transfers_of(one, chain) for one, chain in zip(stored, profiles, strict=True)]
    flows = net_flows(facts, owners(facts.move_offsets))
    bounds = np.searchsorted(flows.row, np.arange(len(facts) + 1))
    for row, (one, chain) in enumerate(zip(stored, profiles, strict=True)):
        ids = _check_fast(facts, row, exact[row], chain)
        own = slice(*bounds[row : row + 2])
        moves = flows.move[own]
        columns = flows.party[own], facts.move_token[moves], facts.move_id[moves]
        held = zip(*(column.tolist() for column in columns), strict=True)
        _check_net(dict(zip(held, flows.net[own].tolist(), strict=True)), exact[row], chain, ids)
        # With no nonce, no deployments are looked for, which is most of the work.
        one.row["nonce"] = None
        first = next(iter(actors_of(one, chain)), None)
        assert facts.actor[row] == address_key(first and first.address)
    _check_sql(database(batch, chains), exact)
    return exact


def _token_key(token, chain):
    return address_key(token or chain.wrapped) or COIN


def _kind(transfer, chain):
    if transfer.token is None:
        backing = chain.wrapped and chain.wrapped in (transfer.payer, transfer.receiver)
        return MoveKind["INFERRED" if transfer.inferred else "BACKING" if backing else "COIN"]
    if transfer.kind in ("wrap", "unwrap"):
        return MoveKind[transfer.kind.upper()]
    return MoveKind.TOKEN if transfer.token_id is None else MoveKind.NFT


def _check_fast(facts, row, transfers, chain):
    own = slice(*facts.move_offsets[row : row + 2])
    columns = facts.move_log, facts.move_kind, facts.move_token, facts.move_from, facts.move_to
    assert list(zip(*(column[own].tolist() for column in columns), strict=True)) == [
        (
            *(place_of(t), _kind(t, chain), _token_key(t.token, chain)),
            *(address_key(t.payer), address_key(t.receiver)),
        )
        for t in transfers
    ], row
    for fast, transfer in zip(facts.move_amount[own].tolist(), transfers, strict=True):
        assert abs(fast - transfer.amount) <= 1e-12 * transfer.amount, row
    ids = set(zip([t.token_id for t in transfers], facts.move_id[own].tolist(), strict=True))
    assert len(ids) == len(dict(ids)) == len({key for _, key in ids}), row
    return dict(ids)


def _check_net(fast, transfers, chain, ids):
    def key(party, asset):
        return address_key(party), _token_key(asset.token, chain), ids[asset.token_id]

    net, turnover = net_changes(transfers, chain), Counter()
    exact = {key(party, asset): n for party in net for asset, n in net[party].items()}
    for transfer in transfers:
        for party in (transfer.payer, transfer.receiver):
            turnover[key(party, transfer.asset(chain))] += transfer.amount
    assert fast.keys() <= exact.keys()
    for held, change in exact.items():
        assert abs(fast.get(held, 0) - change) <= 2 * ROUNDING * turnover[held]


def _check_sql(connection, exact):
    found = connection.execute(
        """SELECT tx_hash, log_index, call_index, standard, token_address, token_id::VARCHAR,
        from_address, to_address, value::VARCHAR, inferred FROM transfers"""
    ).fetchall()
    wanted = Counter(
        (
            *(row, t.log, t.call, t.standard, t.token),
            *(None if t.token_id is None else str(t.token_id), t.payer, t.receiver),
            *(str(t.amount), t.inferred),
        )
        for row, transfers in enumerate(exact)
        for t in transfers
    )
    assert Counter(found) == wanted, (Counter(found) - wanted, wanted - Counter(found))
