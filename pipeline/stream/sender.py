"""Sends whole batches. That takes Arrow and numba, which a `Producer` does without."""

import msgspec

from pipeline.sources.records import encode_records
from pipeline.sources.records.times import tell_their_unit
from pipeline.stream.line_sender import LineSender
from pipeline.stream.values import REJECT_HEADER, SECONDS_HEADER, Reject
from storage.types.batch import Batch, RecordKind


class Sender(LineSender):
    transactions = rejected = 0  # what `send_batch` has queued and refused

    def send_batch(self, batch: Batch) -> list[Reject]:
        """Queue a batch. Give its rejects, with the records that are too large to send."""
        columns = ["kind", "chain_id", "tx_count", "source", "line", "cause", "excerpt"]
        records = batch.records.select(columns).to_pylist()
        rejects = [msgspec.convert(r, Reject) for r in records if r["kind"] == RecordKind.REJECT]
        owners = [
            record
            for record in records
            if record["kind"] != RecordKind.REJECT
            for _ in range(record["tx_count"] if record["kind"] == RecordKind.LOOSE else 1)
        ]
        chains = (record["chain_id"] for record in owners)
        self._marks = () if tell_their_unit(batch.records["timestamp"]) else (SECONDS_HEADER,)
        refused = self.send_lines(zip(chains, encode_records(batch), strict=True))
        rejects += [Reject(owners[at]["source"], owners[at]["line"], refused[at]) for at in refused]
        for reject in rejects:
            self._send_value(None, msgspec.json.encode(reject), [REJECT_HEADER])
        sent = (record for at, record in enumerate(owners) if at not in refused)
        # Each loose transaction is a line of its own, and a trace's row is no transaction.
        self.transactions += sum(
            record["tx_count"] if record["kind"] == RecordKind.BLOCK else 1
            for record in sent
            if record["kind"] in (RecordKind.BLOCK, RecordKind.LOOSE)
        )
        self.rejected += len(rejects)
        return rejects
