"""The node's side of the follower, on a thread, so that it fetches while the engine stores."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from pipeline.core.config.rpc import RpcConfig
from pipeline.sources.node.blocks import Blocks
from pipeline.sources.node.client import Client
from pipeline.sources.node.transport import Transport, checked_url

T = TypeVar("T")


class Connection:
    def __init__(self, config: RpcConfig) -> None:
        self.transport = Transport(checked_url(config.url), config)
        self.blocks = Blocks(Client(self.transport, config), config)

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="golem-rpc", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.start(self._close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def start(self, job: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(job, self._loop)

    async def _close(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.transport.close()
