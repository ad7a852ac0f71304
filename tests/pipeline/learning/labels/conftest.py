from tests.pipeline.query.queue.conftest import stocked, story

__all__ = ["stocked", "story"]
