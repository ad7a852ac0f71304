"""A label's author says whether a person or a model wrote it, and so gives its taint."""

from pipeline.core.taint import TaintLabel

ANALYSER_PREFIX = "analyser:"
AGENT_PREFIX = "agent:"
CONSENSUS = "consensus"  # the author of what a settled case teaches


def is_model(author: str | None) -> bool:
    return (author or "").startswith((ANALYSER_PREFIX, AGENT_PREFIX))


def taint_of(author: str | None) -> TaintLabel:
    return TaintLabel.LLM_OUTPUT if is_model(author) else TaintLabel.USER_INPUT
