from tests.pipeline.runtime.notify.conftest import inbox  # noqa: F401
