"""`fer-jax data` and `prepare`."""

import dataclasses
import json
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import numpy as np

from fer_jax.data import summary
from fer_jax.data.prepare import Job
from fer_jax.data.source import Source
from fer_jax.errors import UserError
from fer_jax.framing import Framing
from fer_jax.reports.compare import aligned

_SHEET_ROWS, _SHEET_COLUMNS = 16, 12


def source_of(
    options: Namespace, also: tuple[str, ...], detector: str = "", align: bool = True
) -> tuple[Source, Framing]:
    """The set that the options name. Its `data.*` keys may be overridden, and those in `also`."""
    name, detector = getattr(options, "config", None), detector or Source.detector
    if not name and not options.overrides:
        # Configs import JAX, which takes longer than reading a cached set.
        return Source(options.path, detector=detector, align=align), Framing()
    from fer_jax import config as configs
    from fer_jax.training.settings import section

    config = (
        configs.load(name) if name else configs.edit(configs.base(), {"data.detector": detector, "data.align": align})
    )
    values = configs.override(config, options.overrides).to_dict()
    usable = {f"data.{field.name}" for field in dataclasses.fields(Source)} - {"data.path"} | {*also}
    if unused := sorted(options.overrides.keys() - usable):
        raise UserError(f"{unused[0]} has no effect on this command")
    return section(Source, values["data"] | {"path": options.path}), section(Framing, values["input"])


def _describe(facts: Mapping[str, Any]) -> None:
    splits, classes = facts["splits"], facts["classes"]
    rows = [["", *splits]]
    rows += [[name, *(f"{split['classes'][name]:,}" for split in splits.values())] for name in classes[:_SHEET_ROWS]]
    rows += [[f"({len(classes) - _SHEET_ROWS:,} more)", *[""] * len(splits)]] * (len(classes) > _SHEET_ROWS)
    rows.append(["total", *(f"{split['count']:,}" for split in splits.values())])
    print(
        f"format: {facts['format']}",
        f"classes: {len(classes):,}",
        f"subjects: {facts['subjects'] or 'not named'}",
        sep="\n",
    )
    print("", *aligned(rows), "", sep="\n")
    for later, counts in facts["duplicates"].items():
        for earlier, count in counts.items():
            print(f"exact duplicates: {count:,} {later} images are also in {earlier}")
    print(
        f"unreadable: {len(facts['unreadable']):,}",
        *(f"  {error}" for error in facts["unreadable"]),
        *facts["notes"],
        sep="\n",
    )


def data(options: Namespace) -> None:
    source, _ = source_of(options, ())
    # Counts do not depend on where the faces are, so no detector is needed.
    job = Job(dataclasses.replace(source, faces="crops", skip_unreadable=True), Framing(48), "PATH")
    faces = job.load(any_framing=True)
    facts = summary.summarize(faces)
    if options.sheet:
        from fer_jax.reports import plots

        job.require_outside(options.sheet)
        chance, rows = np.random.default_rng(0), {}
        for number, name in enumerate(faces.classes[:_SHEET_ROWS]):
            rows[name] = faces.read(chance.permutation(np.flatnonzero(faces.labels == number))[:_SHEET_COLUMNS])
        plots.contact_sheet(options.sheet, rows)
    print(json.dumps(facts, indent=2)) if options.json else _describe(facts)
    if facts["unreadable"] and not source.skip_unreadable:
        raise UserError(f"{len(facts['unreadable']):,} unreadable; the first is {facts['unreadable'][0]}")


def prepare(options: Namespace) -> None:
    source, framing = source_of(options, ("input.size", "input.channels", "input.equalize"))
    _describe(summary.summarize(Job(source, framing, "PATH").save(options.output)))
    print(f"Prepared: {options.output}")
