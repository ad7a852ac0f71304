"""The analyser that `routing.rules` turns on. It reads an alert's kind, dollars and summary."""

from pipeline.core.context import Context
from pipeline.core.extension import Extension
from pipeline.core.messages import Alert, Analyser, Case, Verdict
from pipeline.evm.kinds import Kind

_SUSPECT = {Kind.UNEXPLAINED_GAIN: "suspected exploit", Kind.POISONING: "address poisoning"}
_ROUTINE = (Kind.ARBITRAGE, Kind.SANDWICH, Kind.LIQUIDATION)
_PETTY_USD = 10_000
# How a summary says that its dollars leave something out.
_PARTIAL = ("at least", "at most", "in priced assets")
_LONGEST_NOTE = 1000


class Rules(Extension):
    name = "golem-rules"
    analysers = (Analyser(name="golem-rules"),)

    def analyse(self, case: Case, ctx: Context) -> Verdict | None:
        return verdict_on(case.alert, ctx.config.routing.rules_important_usd)


def verdict_on(alert: Alert, important_usd: float) -> Verdict | None:
    """`important` moves the queue's weights, so it is given only where the dollars are known."""
    kind, usd = alert.tx_kind, alert.usd
    summary = alert.summary.reveal() if alert.summary else ""
    note = summary[:_LONGEST_NOTE]
    if kind in _SUSPECT:
        large = usd is not None and usd >= important_usd
        return Verdict(important=large or None, label=_SUSPECT[Kind(kind)], note=note)
    if kind == Kind.CONTROL:
        return Verdict(label="change of control", note=note)
    whole = "$" in summary and not any(words in summary for words in _PARTIAL)
    petty = usd is not None and usd < min(_PETTY_USD, important_usd)
    if kind in _ROUTINE and petty and whole and alert.severity == "info":
        return Verdict(important=False, note=note)
    return None
