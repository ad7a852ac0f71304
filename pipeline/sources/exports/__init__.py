"""Other tools' tables of transactions, receipts, logs and blocks, joined into batches."""

from pipeline.sources.exports.items import join_items as join_items
