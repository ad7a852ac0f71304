"""`golem topics`, `golem produce` and `golem worker`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

import click

from pipeline.core.taint import terminal_safe
from pipeline.interfaces.cli.common import (
    CHAIN_ID,
    EXIT_REJECTED,
    chain_option,
    json_option,
    print_json,
    say,
    settings,
    shared_option,
)

_SHOWN_REJECTS = 10
_LIBRARIES = ("faust", "mode", "aiokafka", "kafka", "asyncio")

_kafka_option = click.option(
    "--kafka",
    "brokers",
    metavar="HOST:PORT",
    help="The broker. Default: $GOLEM_KAFKA_BROKERS, else 127.0.0.1:9092.",
)


@click.command()
@_kafka_option
@json_option
def topics(brokers: str | None, as_json: bool) -> None:
    """Make the Kafka topics, or check the ones that are there, which are never altered.

    The shards topic gets one partition for each shard of the store (`store.shards`).

    \b
    golem topics --kafka 127.0.0.1:9092
    """
    from pipeline.stream.cluster import Cluster
    from pipeline.stream.topics import ensure_topics

    config = settings({"kafka.brokers": brokers})
    with closing(Cluster(config.kafka)) as cluster:
        found = ensure_topics(cluster, config)
    made = found.events, found.shards, found.alerts, found.rejects
    if as_json:
        print_json({"topic": topic.name, "partitions": topic.partitions} for topic in made)
        return
    width = max(len(topic.name) for topic in made)
    for topic in made:
        click.echo(f"{topic.name:{width}}  partitions: {topic.partitions}")


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@_kafka_option
@chain_option("The chain of data that does not name its own.")
@json_option
def produce(
    paths: tuple[str, ...], brokers: str | None, chain_id: int | None, as_json: bool
) -> None:
    """Send files, folders or - (standard input) to the workers.

    It reads what `ingest` reads, and ends when the broker has confirmed every record. Exit
    status 3 means that some records were rejected and the rest were sent.

    \b
    golem produce blocks.jsonl.gz --kafka 127.0.0.1:9092
    """
    from pipeline.evm.chains import Chains
    from pipeline.sources.reading import Reading
    from pipeline.stream.sender import Sender

    whole = settings({"kafka.brokers": brokers})
    config, chains = whole.kafka, Chains(whole.names.chains)
    batches = Reading(
        paths, chain_id=chain_id, chains=chains, on_warning=lambda text: say(f"Warning: {text}")
    )
    with Sender(config) as sender:
        for batch in batches:
            shown = sender.rejected
            for reject in sender.send_batch(batch)[: max(0, _SHOWN_REJECTS - shown)]:
                line = "" if reject.line is None else f", line {reject.line}"
                say(f"Rejected {reject.source}{line}: {reject.cause}")
    if as_json:
        print_json([{"transactions": sender.transactions, "rejected": sender.rejected}])
    else:
        sent = f"{sender.transactions:,} transactions sent to {config.prefix}.events"
        click.echo(f"{sent}, {sender.rejected:,} records rejected")
    if sender.rejected:
        sys.exit(EXIT_REJECTED)


@click.command()
@_kafka_option
@click.option(
    "--until-idle",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="End once every topic is read and nothing has come for this long.",
)
@click.option(
    "--ethereum-etl",
    "etl_chain_id",
    type=CHAIN_ID,
    metavar="CHAIN_ID",
    help="Also read ethereum-etl's topics, as this chain.",
)
@click.option(
    "--metrics-port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="For /metrics and /healthz. Default: the first free port from 9464.",
)
def worker(
    brokers: str | None,
    until_idle: float | None,
    etl_chain_id: int | None,
    metrics_port: int | None,
) -> None:
    """Score and store what arrives on Kafka. Start as many as there are shards.

    It makes any missing topics. SIGTERM or Ctrl-C ends it cleanly, and a kill loses nothing.

    \b
    golem worker --kafka 127.0.0.1:9092
    """
    flags = {"brokers": brokers, "etl_chain_id": etl_chain_id, "metrics_port": metrics_port}
    config = settings({f"kafka.{name}": value for name, value in flags.items()})
    with _worker_log():
        from pipeline.stream.app import run_worker

        run_worker(config, until_idle=until_idle)


@contextmanager
def _worker_log() -> Iterator[None]:
    """Log with times. The libraries, which print a traceback for each retry, need --debug."""

    class Formatter(logging.Formatter):
        def formatMessage(self, record: logging.LogRecord) -> str:
            return terminal_safe(super().formatMessage(record), keep_newlines=True)

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger("pipeline").setLevel(logging.INFO)
    for name in _LIBRARIES:
        level = logging.INFO if shared_option("debug") else logging.CRITICAL + 1
        logging.getLogger(name).setLevel(level)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        logging.getLogger("pipeline").setLevel(logging.NOTSET)
