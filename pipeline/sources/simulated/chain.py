"""Put simulated transactions into blocks, spelled as records."""

import math
import random
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from pipeline.sources.simulated.calls import Call
from pipeline.sources.simulated.incidents import INCIDENTS
from pipeline.sources.simulated.theft import Theft
from pipeline.sources.simulated.traces import trace_of
from pipeline.sources.simulated.traffic import MIX
from pipeline.sources.simulated.world import World

SIMULATED_CHAIN_ID = 393_699

Record = dict[str, Any]

_GWEI = 10**9
_FAILURE_RATE = 0.02
_MAX_NONCES = 500_000


@dataclass(frozen=True)
class Incident:
    name: str
    hash: str
    block_number: int


class SimulatedChain:
    """The same arguments and calls give the same blocks. `traces` adds call traces to them.

    With `theft`, the first incident is funded beforehand, and its loot is laundered over the next
    12 blocks. The attribute of that name then tells who took part.

    >>> chain = SimulatedChain(seed=1, transactions_per_block=20)
    >>> records = list(chain.blocks(3, incidents_at=[2]))
    >>> [(incident.name, incident.block_number) for incident in chain.incidents]
    [('flash-loan price manipulation', 3)]
    """

    def __init__(
        self,
        *,
        seed: int = 0,
        chain_id: int = SIMULATED_CHAIN_ID,
        transactions_per_block: int = 150,
        block_seconds: int = 12,
        first_block: int = 1,
        first_timestamp: int = 1_767_225_600,
        traces: bool = False,
        theft: bool = False,
    ) -> None:
        self.chain_id = chain_id
        self.transactions_per_block = transactions_per_block
        self.incidents: list[Incident] = []
        self._world = World(random.Random(f"{seed}/{chain_id}"))
        self.theft = Theft(random.Random(f"{seed}/{chain_id}/theft")) if theft else None
        self._traces = traces
        self._block_seconds = block_seconds
        self._number, self._timestamp = first_block, first_timestamp
        self._parent = self._world.bytes(32)
        self._miners = [self._world.address() for _ in range(5)]
        self._nonces: dict[str, int] = {}
        self._next_incidents = cycle(INCIDENTS.items())

    def blocks(
        self, count: int, *, incidents_at: Collection[int] = (), frenzy: bool = False
    ) -> Iterator[Record]:
        """Yield the next blocks. `incidents_at` counts from 0 within this call."""
        rng = self._world.rng
        weights = [shares[frenzy] for shares in MIX.values()]
        if self.theft and incidents_at:
            self.theft.prepare(self._number, self._number + min(incidents_at))
        for position in range(count):
            size = round(self.transactions_per_block * rng.uniform(0.7, 1.3))
            calls = [
                behaviour(self._world) for behaviour in rng.choices(list(MIX), weights, k=size)
            ]
            for call in calls:
                if call.logs and call.to and rng.random() < _FAILURE_RATE:
                    call.failed, call.logs, call.gas_used = True, [], call.gas_used // 2 + 11_000
            hashes = [self._world.bytes(32) for _ in calls]
            if position in incidents_at:
                name, behaviour = next(self._next_incidents)
                self.incidents.append(Incident(name, self._world.bytes(32), self._number))
                calls.insert(size // 3, behaviour(self._world))
                hashes.insert(size // 3, self.incidents[-1].hash)
                if self.theft and not self.theft.hash:
                    self.theft.commit(
                        calls[size // 3], hashes[size // 3], self._world, self._number
                    )
            base_fee = int((90 if frenzy else 12) * _GWEI * math.exp(rng.gauss(0, 0.08)))
            yield self._seal(calls, hashes, base_fee)

    def _seal(self, calls: list[Call], hashes: list[str], base_fee: int) -> Record:
        block_hash = self._world.bytes(32)
        place = {"blockNumber": hex(self._number), "blockHash": block_hash}
        step = self.theft.due(self._number) if self.theft else None
        if step:
            calls, hashes = [step[0], *calls], [step[1], *hashes]
        for index, log in enumerate(log for call in calls for log in call.logs):
            log["logIndex"] = hex(index)
        pairs = [
            self._spell(
                call,
                tx_hash,
                {**place, "transactionIndex": hex(index)},
                base_fee,
                tips=index > 0 or not step,
            )
            for index, (call, tx_hash) in enumerate(zip(calls, hashes, strict=True))
        ]
        block = {
            "number": hex(self._number),
            "hash": block_hash,
            "parentHash": self._parent,
            "timestamp": hex(self._timestamp),
            "miner": self._world.popular(self._miners),
            "gasUsed": hex(sum(call.gas_used for call in calls)),
            "gasLimit": hex(60_000_000),
            "baseFeePerGas": hex(base_fee),
            "transactions": [pair[0] for pair in pairs],
        }
        self._parent = block_hash
        self._number += 1
        self._timestamp += self._block_seconds
        record = {"chain_id": self.chain_id, "block": block, "receipts": [p[1] for p in pairs]}
        return record | {"traces": list(map(trace_of, calls))} if self._traces else record

    def _spell(
        self, call: Call, tx_hash: str, place: Record, fee: int, *, tips: bool
    ) -> tuple[Record, Record]:
        transaction = {
            **place,
            "hash": tx_hash,
            "from": call.sender,
            "to": call.to,
            "nonce": hex(self._nonce(call)),
            "value": hex(call.value),
            "input": call.input,
            "gas": hex(call.gas_used * 5 // 4),
            "gasPrice": hex(fee + (self._world.rng.randrange(2 * _GWEI) if tips else 0)),
            "type": "0x2",
        }
        receipt = {
            **place,
            "transactionHash": tx_hash,
            "status": "0x0" if call.failed else "0x1",
            "gasUsed": hex(call.gas_used),
            "contractAddress": call.created,
            "logs": call.logs,
        }
        return transaction, receipt

    def _nonce(self, call: Call) -> int:
        if call.nonce is not None:
            return call.nonce
        # An account had a life before the first block; a few are brand new.
        nonce = self._nonces.pop(call.sender, None)
        if nonce is None:
            nonce = int(3_000 ** self._world.rng.random()) - 1
        if len(self._nonces) == _MAX_NONCES:
            self._nonces = dict(list(self._nonces.items())[_MAX_NONCES // 2 :])
        self._nonces[call.sender] = nonce + 1
        return nonce
