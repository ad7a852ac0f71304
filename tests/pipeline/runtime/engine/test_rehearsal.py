import os
import subprocess
import sys

from numba.core.dispatcher import Dispatcher

from pipeline.runtime.engine.rehearsal import rehearse
from pipeline.sources.simulated import SimulatedChain
from tests.support import ROOT, write_records


def compiled():
    modules = [m for name, m in sys.modules.items() if name.startswith(("hdc.", "pipeline."))]
    kernels = [k for m in modules for k in vars(m).values() if isinstance(k, Dispatcher)]
    return {(kernel.__name__, form) for kernel in kernels for form in kernel.signatures}


def test_a_rehearsal_compiles_only_what_ingest_uses(grimoire, tmp_path):
    grimoire.ingest(write_records(tmp_path / "blocks.jsonl", list(SimulatedChain().blocks(2))))
    used = compiled()
    rehearse()
    assert compiled() == used


def test_only_a_run_with_nothing_compiled_is_a_first_run(tmp_path):
    code = "from pipeline.runtime.engine.rehearsal import is_first_run; print(is_first_run())"
    options = {"cwd": ROOT, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "text": True}
    told = [subprocess.check_output([sys.executable, "-c", code], **options) for _ in range(2)]
    assert told == ["True\n", "False\n"]
