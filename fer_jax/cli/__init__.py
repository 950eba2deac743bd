"""The `fer-jax` command: flags in, exit codes out. Nothing heavy is imported until a command runs."""

import importlib
import os
import re
import sys
from collections.abc import Sequence

from fer_jax.cli import arguments, process
from fer_jax.errors import UserError

_MODULES = {
    "train": "train",
    "sweep": "train",
    "evaluate": "train",
    "data": "data",
    "prepare": "data",
    "compare": "compare",
    "predict": "predict",
    "explain": "predict",
    "export": "predict",
}


def main(argv: Sequence[str]) -> int:
    """Runs one command, and gives its exit status."""
    options = arguments.parse(argv)
    try:
        process.configure(options)
        getattr(importlib.import_module(f"{__name__}.{_MODULES[options.command]}"), options.command)(options)
        return 0
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        return 130
    except UserError as error:
        message = str(error)
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (MemoryError, RuntimeError, ValueError) as error:
        if not isinstance(error, MemoryError) and not re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)):
            raise
        remedy = "; lower train.batch_size or pretrain.batch_size, or set train.stream=always"
        message = "out of memory" + remedy * (options.command in ("train", "sweep"))
    print(f"error: {message}", file=sys.stderr)
    return 1


def launch(*command: str) -> None:
    """The entry point of a process, which it may start afresh with a faster allocator."""
    argv = [*command, *sys.argv[1:]]
    process.restart_with_allocator_settings()
    sys.exit(main(argv))
