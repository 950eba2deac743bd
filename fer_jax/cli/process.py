"""Process-wide settings. Only the command line makes them; importing fer_jax changes nothing."""

import argparse
import contextlib
import io
import logging
import os
import platform
import re
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

from fer_jax import files

# XLA maps its scratch memory anew for every dispatch. Huge pages make that five times cheaper, and keeping
# freed blocks of up to 32 MB saves its kernels from mapping theirs.
_ALLOCATOR = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33000000:glibc.malloc.trim_threshold=268435456"


def restart_with_allocator_settings() -> None:
    """glibc reads these only when a process starts. A user's own GLIBC_TUNABLES, even empty, are left alone."""
    if "GLIBC_TUNABLES" not in os.environ and platform.libc_ver()[0] == "glibc":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, "GLIBC_TUNABLES": _ALLOCATOR})


def _compiled_programs() -> Path:
    return files.cache_folder() / "compiled"


def tune_jax() -> None:
    """Must come before JAX is imported. A user's own settings win."""
    os.environ["XLA_FLAGS"] = f"--xla_cpu_prefer_vector_width=512 {os.environ.get('XLA_FLAGS', '')}".strip()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_compiled_programs()))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")


def _mend_compiled_programs() -> None:
    """JAX writes its cache in place. It warns of an entry that a kill or a full disk cut short, and keeps it."""
    show = warnings.showwarning

    def mend(message: Warning | str, *rest: Any) -> None:
        if found := re.match(r"Error \w+ persistent compilation cache entry for '(\w+)'", str(message)):
            for entry in _compiled_programs().glob(f"{found[1]}-*"):
                with contextlib.suppress(OSError):
                    entry.unlink()
        else:
            show(message, *rest)

    warnings.showwarning = mend  # type: ignore[assignment]


def _join_hosts(options: argparse.Namespace) -> int:
    """Gives this process's number."""
    import jax

    if options.coordinator:
        jax.distributed.initialize(
            options.coordinator, options.processes, options.process, cluster_detection_method="deactivate"
        )
    else:
        jax.distributed.initialize()
    return jax.process_index()


def configure(options: argparse.Namespace) -> None:
    """JAX, the other hosts, messages and signals."""
    from fer_jax.progress import log
    from fer_jax.training import stop

    tune_jax()
    _mend_compiled_programs()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")
    several = getattr(options, "coordinator", None) or getattr(options, "distributed", False)
    log.setLevel(logging.WARNING if several and _join_hosts(options) else logging.INFO)
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    # Orbax logs a page for each thread of a failed save, and then raises the error that we report.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop.on_signal)
