import gc
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Set before JAX starts, and inherited by the commands that tests run.
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ.setdefault("FER_JAX_CACHE", str(Path(tempfile.gettempdir()) / f"fer_jax_tests_{os.getuid()}"))
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(os.environ["FER_JAX_CACHE"]) / "compiled")
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"

# Tracing makes millions of objects, and would spend a tenth of its time collecting.
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds fer2013/, ferplus/, lfw/, lfw_photos/ and faces/."""
    folder = os.environ.get("FER_JAX_TEST_DATA")
    if not folder:
        pytest.skip("needs the real data sets: set FER_JAX_TEST_DATA")
    return Path(folder)


@pytest.fixture
def least_mobile(monkeypatch):
    """The name of a MobileFaceNet without bottlenecks: each kind of its layers, in half the demo's compile time."""
    from fer_jax.models.backbones import BACKBONES, mobilefacenet

    monkeypatch.setitem(BACKBONES, "mobilefacenet_least", lambda: mobilefacenet._stages(16, [], 32, 32))
    return "mobilefacenet_least"


@pytest.fixture
def command(tmp_path):
    """Runs `fer-jax` as a process in the test's folder, on one device unless told otherwise."""

    def run(*arguments, status=0, **environment):
        done = subprocess.run(
            [sys.executable, "-m", "fer_jax", *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "JAX_NUM_CPU_DEVICES": "1", **environment},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run
