"""A block's receipts in one call if at all possible, since single ones cost hundreds."""

import logging
import time

import msgspec

from pipeline.core.config.rpc import RpcConfig
from pipeline.sources.node.client import Call, Client
from pipeline.sources.node.failures import HISTORY_PRUNED, Failure, is_absent, is_not_offered
from pipeline.sources.node.lane import pause_after
from pipeline.sources.node.shapes import Draft, parsed

_WHOLE, _SINGLE = "eth_getBlockReceipts", "eth_getTransactionReceipt"
_MOST_WARNINGS = 20

_log = logging.getLogger(__name__)


class Receipts:
    def __init__(self, client: Client, config: RpcConfig) -> None:
        self._client, self._config = client, config
        self._by_number = self._has_worked = False
        self._rounds, self._next_probe = 0, 0.0  # while the node serves only single receipts
        self._warned: set[str] = set()

    async def fill(self, drafts: list[Draft], retries: int, *, is_last: bool) -> None:
        if drafts and self._rounds and time.monotonic() >= self._next_probe:
            await self._probe(drafts[0])
        if drafts and not self._rounds:
            drafts = await self._fill_whole([d for d in drafts if d.missing()], retries, is_last)
        wanted = [(draft, tx_hash) for draft in drafts for tx_hash in draft.missing()]
        results = await self._client.call([(_SINGLE, [own]) for _, own in wanted], retries)
        for (draft, own), result in zip(wanted, results, strict=True):
            draft.take(result)
            if result == b"null" or (isinstance(result, Failure) and is_absent(result)):
                draft.absent.add(own)

    async def _fill_whole(self, drafts: list[Draft], retries: int, is_last: bool) -> list[Draft]:
        """Give the blocks to finish one receipt at a time."""
        failed = await self._ask(drafts, self._by_number, retries)
        troubled = [d for d in failed if d.failure and d.failure.is_trouble]
        if troubled:
            # The method is at fault only if it fails again just after another has answered.
            is_throttled = any(d.failure and d.failure.is_throttle for d in troubled)
            if is_throttled or not await self._serves_singly(troubled[0]):
                return []
            failed = [d for d in failed if d not in troubled]
            failed += await self._ask(troubled, self._by_number, 0)
        if failed and not self._has_worked and await self._takes_numbers(failed[0]):
            failed = await self._ask(failed[1:], self._by_number, retries)
        singly = [d for d in drafts if d.missing() and _is_worth_singles(d, is_last)]
        if singly:
            self._fall_back(singly)
        return singly

    async def _ask(self, drafts: list[Draft], by_number: bool, retries: int) -> list[Draft]:
        """Give those that got no receipt. By number, a reorg shows in the receipts' hashes."""
        calls: list[Call] = [
            (_WHOLE, [hex(d.block.height) if by_number else d.block.hash]) for d in drafts
        ]
        for draft, result in zip(drafts, await self._client.call(calls, retries), strict=True):
            receipts = parsed(result, list[msgspec.Raw], "the receipts")
            draft.failure = receipts if isinstance(receipts, Failure) else None
            for receipt in () if isinstance(receipts, Failure) else receipts:
                if bytes(receipt) != b"null":
                    draft.take(bytes(receipt))
            self._has_worked |= bool(draft.receipts)
        return [draft for draft in drafts if not draft.receipts]

    async def _serves_singly(self, draft: Draft) -> bool:
        (result,) = await self._client.call([(_SINGLE, [draft.missing()[0]])])
        return not isinstance(result, Failure)

    async def _takes_numbers(self, draft: Draft) -> bool:
        failure = draft.failure
        if await self._ask([draft], True, 0):
            draft.failure = failure
            return False
        self._by_number = True
        cause = failure.cause if failure else "the node gave none"
        _log.warning("asking for receipts by block number, as a hash failed: %s", cause)
        return True

    def _fall_back(self, drafts: list[Draft]) -> None:
        failure = drafts[0].failure
        cause = failure.cause if failure else "the node left out some receipts"
        is_refused = failure and is_not_offered(failure)
        if is_refused or (failure and failure.code and not self._has_worked):
            self._put_off()
            _log.warning("fetching single receipts until %s works: %s", _WHOLE, cause)
        elif cause not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(cause)
            height = drafts[0].block.height
            _log.warning("fetching single receipts for block %d and its like: %s", height, cause)

    def _put_off(self) -> None:
        self._next_probe = time.monotonic() + pause_after(self._rounds, self._config)
        self._rounds, self._has_worked = self._rounds + 1, False

    async def _probe(self, draft: Draft) -> None:
        if await self._ask([draft], self._by_number, 0) and not await self._takes_numbers(draft):
            self._put_off()
        else:
            self._rounds = 0
            _log.warning("%s works again", _WHOLE)


def _is_worth_singles(draft: Draft, is_last: bool) -> bool:
    """Hundreds of calls will not cure a throttle, a lagging node or a reorg, but waiting may."""
    failure = draft.failure
    if failure is None:
        return True
    if failure.is_throttle or failure.code == HISTORY_PRUNED:
        return False
    return is_last or failure.is_too_much or bool(failure.code and not is_absent(failure))
