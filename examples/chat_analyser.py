"""An analyser that asks a model, through a chat-completions endpoint that you name."""

import json
import os
import urllib.request
from typing import Any

from pipeline.core import Analyser, Case, CognitiveTier, Context, Extension, Verdict

# The model picks from a list, so text on the chain cannot talk it into a label of its own.
LABELS = ("exploit", "scam", "governance", "trading", "other")
ANSWER = (
    ' Answer with one JSON object: {"important": true, false or null if unsure, '
    f'"label": one of {json.dumps(LABELS)}, "reason": one sentence}}.'
)


class ChatAnalyser(Extension):
    name = "chat"
    # The cost is charged before each call, and corrected if you give the prices of tokens.
    analysers = (Analyser(name="chat", tier=CognitiveTier.T1, cost_usd=0.01),)

    def analyse(self, case: Case, ctx: Context) -> Verdict:
        reply = ask(case, ctx)
        answer = json.loads(reply["choices"][0]["message"]["content"])
        return Verdict(
            important=answer["important"] if ctx.settings.get("teach") else None,
            label=answer["label"] if answer["label"] in LABELS else "other",
            note=str(answer.get("reason", ""))[:1000],
            cost_usd=cost_of(reply.get("usage"), ctx),
        )


def ask(case: Case, ctx: Context) -> Any:
    if not {"url", "model"} <= ctx.settings.keys():
        raise ValueError("set url and model under [extensions.settings.chat]")
    messages = [{"role": "system", "content": case.system_prompt + ANSWER}]
    messages += [{"role": each.role, "content": str(each.text)} for each in case.messages]
    body = {
        "model": ctx.settings["model"],
        "messages": messages,
        "response_format": {"type": "json_object"},
    }
    request = urllib.request.Request(
        ctx.settings["url"], json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    if variable := ctx.settings.get("key_variable"):
        request.add_unredirected_header("Authorization", f"Bearer {os.environ[variable].strip()}")
    seconds = ctx.config.extensions.analyser_timeout_seconds
    with urllib.request.urlopen(request, timeout=seconds) as response:
        return json.load(response)


def cost_of(usage: dict[str, int] | None, ctx: Context) -> float | None:
    prices = ctx.settings.get("usd_per_million_tokens")
    if not (usage and prices):
        return None
    return float(usage["prompt_tokens"] * prices[0] + usage["completion_tokens"] * prices[1]) / 1e6
