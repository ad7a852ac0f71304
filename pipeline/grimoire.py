"""The one public object. The command line, the web page and the MCP server are faces of it."""

from pipeline.verbs.agent import AgentVerbs
from pipeline.verbs.backtest import BacktestVerbs
from pipeline.verbs.demo import DemoVerbs
from pipeline.verbs.follow import FollowVerbs
from pipeline.verbs.memories import MemoryVerbs
from pipeline.verbs.queue import QueueVerbs
from pipeline.verbs.similar import SimilarVerbs
from pipeline.verbs.store import StoreVerbs
from pipeline.verbs.teaching import TeachingVerbs
from pipeline.verbs.traffic import TrafficVerbs


class Grimoire(
    DemoVerbs,
    FollowVerbs,
    QueueVerbs,
    TeachingVerbs,
    SimilarVerbs,
    BacktestVerbs,
    MemoryVerbs,
    AgentVerbs,
    TrafficVerbs,
    StoreVerbs,
):
    """A store, and every verb on it. It holds no lock between calls and needs no closing.

    `data_dir` beats `config`, which defaults to `golem.toml` and the environment.
    Every failure is a `GolemError`.
    """
