"""A store's status, for a terminal."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

from rich.filesize import decimal as size
from rich.table import Table
from rich.text import Text

from pipeline.core.config import GolemConfig
from pipeline.core.taint import terminal_safe
from pipeline.evm.names import Names
from pipeline.interfaces.cli.render.page import counted
from pipeline.interfaces.verbs.store import ChainStatus, Status
from pipeline.runtime.notify.status import DestinationStatus
from pipeline.stream.lag import Lag
from storage import Gap
from storage.bucket.status import BucketStatus

_SHOWN_GAPS = 3


def status_view(status: Status, config: GolemConfig) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for row in _rows(status, config):
        grid.add_row(*(Text(terminal_safe(cell)) for cell in row))
    return grid


def _rows(status: Status, config: GolemConfig) -> Iterator[tuple[str, str]]:
    if not status.exists:
        place = " or ".join(filter(None, [status.data_dir, config.store.bucket]))
        yield "store", f"none yet in {place}; start with `golem follow`, `ingest` or `demo`"
        return
    tiers, names = status.tiers, Names(config)
    layout = f"format {status.format_version}, encoder {status.encoder_version}"
    yield "store", f"{status.data_dir} ({layout}, shards {status.shards}, spread {status.spread})"
    yield "name", f"{status.name} ({status.id})"
    held = counted(status.transactions, "transaction"), counted(status.blocks, "whole block")
    yield "holds", ", ".join(held)
    if status.bucket and (others := status.bucket.uncounted) is not None:
        lack = f", and all figures lack whatever other hosts added to {_shards(others)}"
        yield "", f"without the bucket, gaps are unknown{lack if others else ''}"
    yield "", f"alerts {status.alerts:,}, rejects {status.rejects:,}"
    for chain in status.chains:
        yield names.chain(chain.chain_id).name, _chain(chain)
    growth = f", growing by {size(status.bytes_per_day)} a day" if status.bytes_per_day else ""
    if status.bucket:  # the tiers may not all be on this disk
        yield "disk", size(status.disk_bytes)
        whole = tiers.hot_bytes + tiers.warm_bytes + tiers.cold_bytes + tiers.index_bytes
        yield "size", size(whole) + growth
    else:
        yield "disk", size(status.disk_bytes) + growth
    yield "  hot", size(tiers.hot_bytes)
    yield "  warm", f"{size(tiers.warm_bytes)}, {counted(tiers.warm_rows, 'row')}"
    yield (
        "  cold",
        f"{size(tiers.cold_bytes)}, {counted(tiers.cold_rows, 'row')}, files {tiers.cold_files}",
    )
    yield "  index", f"{size(tiers.index_bytes)}, {tiers.index_behaviours:,} behaviours merged"
    if status.bucket:
        yield "bucket", status.bucket.url
        yield from (("", line) for line in _bucket(status.bucket))
    for number, gap in enumerate(reversed(status.gaps[-_SHOWN_GAPS:])):
        yield "" if number else "last gaps", _gap(gap)
    for number, (topic, lags) in enumerate(groupby(status.lag, lambda lag: lag.topic)):
        yield "" if number else "lag", f"{topic}: {_lag(list(lags))}"
    for number, destination in enumerate(status.destinations):
        yield "" if number else "delivery", _destination(destination)
    if status.live:
        yield from status.live.describe().items()


def _ago(then: float) -> str:
    return f"{max(0, int(time.time() - then)):,} s ago"


def _bucket(bucket: BucketStatus) -> Iterator[str]:
    if bucket.unsent_transactions or bucket.unsent_bytes:
        rows = counted(bucket.unsent_transactions, "transaction")
        since = f"; the last upload was {_ago(bucket.unsent_since)}" if bucket.unsent_since else ""
        yield f"behind this disk by {rows}{since}"
    else:
        yield "no rows wait on this disk"
    if bucket.problem:
        yield bucket.problem
    for name in dict.fromkeys(owner.name for owner in bucket.owners):
        held = [owner for owner in bucket.owners if owner.name == name]
        heard = _ago(min(owner.heard_at for owner in held))
        yield f"{_shards([owner.shard for owner in held])}: {name}, last heard {heard}"


def _shards(numbers: Sequence[int]) -> str:
    return f"shard{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _chain(chain: ChainStatus) -> str:
    parts = [counted(chain.transactions, "transaction")]
    if chain.head is not None:
        parts.append(f"head {chain.head:,}")
    if chain.timestamp is not None:
        parts.append(f"{datetime.fromtimestamp(chain.timestamp, UTC):%Y-%m-%d %H:%M} UTC")
    if chain.gaps:
        parts.append(f"gaps {chain.gaps:,} ({chain.missing_blocks:,} blocks)")
    return ", ".join(parts)


def _lag(partitions: list[Lag]) -> str:
    told = counted(sum(lag.messages for lag in partitions), "message")
    worst = max(partitions, key=lambda lag: lag.messages)
    if worst.messages and len(partitions) > 1:
        told += f" ({worst.messages:,} in partition {worst.partition})"
    return f"{told}, {_ago(min(lag.measured_at for lag in partitions))}"


def _destination(destination: DestinationStatus) -> str:
    counts = {
        "waiting": destination.waiting,
        "failed": destination.failed,
        "dropped": destination.dropped,
        "delivered": destination.delivered,
        "too old to send": destination.too_old or None,
    }
    told = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count is not None)
    if destination.problem:
        told += f"; the last try failed ({destination.problem})"
    if not destination.active:
        told += "; the last writer's settings did not name it"
    return f"{destination.name}: {told}"


def _gap(gap: Gap) -> str:
    if gap.first_block is None or gap.last_block is None:
        return gap.cause
    return f"chain {gap.chain_id}, {gap.first_block:,} to {gap.last_block:,}: {gap.cause}"
