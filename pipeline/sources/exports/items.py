"""ethereum-etl's stream items, joined in memory."""

from collections.abc import Iterable, Mapping
from typing import Any

from pipeline.sources.exports.columns import SCHEMAS, Dataset
from pipeline.sources.exports.join import join_window
from pipeline.sources.exports.json_rows import read_items
from pipeline.sources.exports.rows import Rows
from pipeline.sources.exports.spellings import LocaleHints
from pipeline.sources.exports.tally import Tally
from pipeline.sources.exports.window import Origins, Window, kept, truths
from pipeline.sources.files.lines import Problem, as_rejects
from storage.types.batch import Batch


def join_items(items: Iterable[Mapping[str, Any]], *, chain_id: int, source: str) -> Batch:
    """Join blocks, transactions and logs that come in any order, some of them twice.

    A block with no log item has no logs only if its `logs_bloom` is zero. An item that cannot
    be read becomes a reject whose line is its place in `items`, counted from 1.
    """
    origins = Origins(has_logs=True)
    origins.add(source, chain_id)
    parts: dict[Dataset, list[Any]] = {dataset: [] for dataset in SCHEMAS}
    problems = []
    for event in read_items(enumerate(items, 1), LocaleHints()):
        if isinstance(event, Rows) and event.layout.dataset in parts:
            has_height = truths(event.table["block_number"].is_valid())
            parts[event.layout.dataset].append(kept(event.table, has_height))
        elif isinstance(event, Problem):
            problems.append(event)
    batches = list(join_window(Window.of(parts), origins, Tally(origins)))
    return Batch.concat([*batches, as_rejects(source, problems)] if problems else batches)
