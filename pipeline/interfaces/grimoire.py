"""The one public object. The command line, the web page and the MCP server are faces of it."""

from pipeline.interfaces.verbs.agent import AgentVerbs
from pipeline.interfaces.verbs.backtest import BacktestVerbs
from pipeline.interfaces.verbs.demo import DemoVerbs
from pipeline.interfaces.verbs.follow import FollowVerbs
from pipeline.interfaces.verbs.labels import TeachingVerbs
from pipeline.interfaces.verbs.memories import MemoryVerbs
from pipeline.interfaces.verbs.queue import QueueVerbs
from pipeline.interfaces.verbs.similar import SimilarVerbs
from pipeline.interfaces.verbs.store import StoreVerbs
from pipeline.interfaces.verbs.traffic import TrafficVerbs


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
