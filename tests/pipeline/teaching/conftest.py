from tests.pipeline.queue.conftest import stocked, story

__all__ = ["stocked", "story"]
