"""A rule-based judge. It calls no model: two fixed rules read the triage signals."""

from pipeline.core import Analyser, Case, Context, Extension, Verdict

PROFIT = ("gain", "drain", "mint")
MEANS = ("loan", "own_contract", "fresh", "newcomer", "cycles")


class RuleJudge(Extension):
    name = "rule-judge"
    analysers = (Analyser(name="rules"),)  # tier T0, free

    def analyse(self, case: Case, ctx: Context) -> Verdict | None:
        strong = ctx.settings.get("strong", 0.5)
        profit = [name for name in PROFIT if case.signals.get(name, 0) >= strong]
        means = [name for name in MEANS if case.signals.get(name, 0) >= strong]
        if profit and means:
            return Verdict(
                important=True, label="suspect", note=f"rule: {', '.join(profit + means)}"
            )
        if not profit and not means:
            return Verdict(important=False)
        return None  # the rules cannot tell, so they teach nothing
