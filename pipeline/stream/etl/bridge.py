"""Feeds ethereum-etl's blocks to the shards. A block may be sent twice; the store drops repeats."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from kafka.errors import KafkaError

from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.errors import UnavailableError
from pipeline.stream.cluster import Cluster
from pipeline.stream.connection import connection_errors, is_refusal
from pipeline.stream.etl.reader import TOPICS, EtlReader
from pipeline.stream.partitioning import Partitioner

log = logging.getLogger(__name__)


class Bridge:
    def __init__(self, reader: EtlReader, partitioner: Partitioner) -> None:
        self.is_idle = False
        self.busy_at = time.monotonic()
        self.reader = reader
        self._partitioner = partitioner
        self._thread = ThreadPoolExecutor(1, "etl")

    @classmethod
    def of(cls, config: KafkaConfig, cluster: Cluster, partitioner: Partitioner) -> "Bridge | None":
        if config.etl_chain_id is None:
            return None
        for name in TOPICS:
            if cluster.find(config.etl_prefix + name) is None:
                log.warning("ethereum-etl's topic %s does not exist yet", config.etl_prefix + name)
        with connection_errors(config):
            return cls(EtlReader(config, config.etl_chain_id), partitioner)

    async def run(self) -> None:
        while True:
            try:
                await self._step()
            except KafkaError as error:
                if is_refusal(error):
                    raise UnavailableError(f"cannot read ethereum-etl's topics: {error}") from error
                log.warning("reading ethereum-etl's topics: %s; trying again", error)
                await asyncio.sleep(1)

    async def _step(self) -> None:
        loop = asyncio.get_running_loop()
        if (batch := await loop.run_in_executor(self._thread, self.reader.poll)) is not None:
            self.is_idle = False
            await self._partitioner.forward(iter([batch]), origin=None)
            self.busy_at = time.monotonic()
        await loop.run_in_executor(self._thread, self.reader.commit)
        self.is_idle = self.reader.is_idle

    def close(self) -> None:
        self._thread.submit(self.reader.close)
        self._thread.shutdown()
