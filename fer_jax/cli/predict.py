"""`fer-jax predict`, `explain` and `export`."""

import collections
import contextlib
import itertools
import sys
from argparse import Namespace
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from fer_jax import files
from fer_jax.data import images
from fer_jax.errors import UserError, require_one_of, require_range
from fer_jax.inference import inputs, predictor, table
from fer_jax.inference.frames import frames
from fer_jax.inference.inputs import Input
from fer_jax.inference.pipeline import Pipeline, Result
from fer_jax.inference.summary import Summary
from fer_jax.models import folder
from fer_jax.progress import Progress, log
from fer_jax.training import stop

_FACE_SIZED = 256
_CROPPED_HINT = "is small enough to be a face already; if so, pass --cropped"


def _protected(items: Sequence[Input], models: Sequence[str], detector_path: str = "") -> list[Path]:
    """Everything that a command reads."""
    read = [Path(item.name.partition(":")[2]) if item.camera else item.path for item in items]
    return [*read, Path(detector_path), *(path for name in models for path in folder.locate(name).iterdir())]


def _request(options: Namespace, items: Sequence[Input], form: str) -> str:
    """What must be the same for an unfinished table to be continued."""
    states = [(item.name, (s := item.path.stat()).st_size, s.st_mtime_ns) for item in items if item.path.is_file()]
    weights = files.file_digest(folder.locate(options.model) / "weights.safetensors")
    keys = ("cropped", "largest", "fps", "detector", "detector_path", "annotate")
    return files.digest([items, states, weights, form, [str(getattr(options, key)) for key in keys]])


@contextlib.contextmanager
def _table(options: Namespace, items: Sequence[Input], classes: Sequence[str]) -> Iterator[table.Table]:
    output = options.output
    name = options.format or ("table" if not output else "jsonl" if output.suffix.lower() == ".jsonl" else "csv")
    stored = table.JsonLines(classes) if name == "jsonl" else table.Csv(classes)
    if output:
        with table.continued(output, stored, _request(options, items, name)) as opened:
            yield opened
    else:
        form = table.Readable(classes, [item.name for item in items]) if name == "table" else stored
        sys.stdout.write(form.header)
        yield table.Table(sys.stdout, form)


def _require_safe_outputs(options: Namespace, items: Sequence[Input]) -> None:
    tables = [path for path in (options.output, options.summary) if path]
    outputs = list(tables)
    if options.annotate:
        from fer_jax.inference import annotate

        products = inputs.Products(options.annotate, items)
        outputs += [path for item in items for path in annotate.paths(products, item)]
    if outputs:
        inputs.require_apart(outputs, _protected(items, [options.model], options.detector_path))
    for path in tables:
        # `--output *.jpg` would otherwise take the first photo for the table.
        if path.suffix.lower() not in (".csv", ".jsonl")[: 1 + (path is options.output)] or path.is_dir():
            raise UserError(f"{path}: a table's name must end in .csv, or for --output in .jsonl")
    if items[0].camera and (earlier := next(filter(Path.exists, outputs), None)):
        raise UserError(f"{earlier} exists, and a camera's recording cannot be made again; choose another name")


def _shown(results: Iterator[Result], open_browser: bool) -> Generator[Result, None, None]:
    import webbrowser

    from fer_jax.inference import annotate
    from fer_jax.inference.live import LiveView

    with contextlib.closing(LiveView()) as view:
        log.info("Live view: %s (Ctrl-C ends it)", view.address)
        if open_browser:
            webbrowser.open(view.address)
        for result in results:
            if result.image:
                view.show(annotate.draw(result.image, result))
            yield result


def _finish(counts: collections.Counter[str], place: Path | None) -> None:
    if place:
        log.info("%s: %s", place, ", ".join(f"{count:,} {status}" for status, count in counts.items()))
    if counts["unreadable"]:
        raise UserError(f"{counts['unreadable']:,} of the inputs could not be read; the others were done")


def predict(options: Namespace) -> None:
    require_range("--fps", options.fps, 0)
    items = inputs.expand(options.inputs, options.annotate)
    _require_safe_outputs(options, items)
    model = predictor.load(options.model, options.detector, options.detector_path)
    camera, summary = items[0].camera, Summary(model.classes)
    view = camera and not options.no_view
    pipeline = Pipeline(model, options.cropped, options.largest, view or bool(options.annotate), live=camera)
    stream = (frame for item in items for frame in frames(item, options.fps))
    counts, hinted = collections.Counter[str](), False
    with contextlib.ExitStack() as stack:
        if camera:
            # A camera has no end but a signal, after which its files are finished as usual.
            stack.enter_context(stop.deferred())
            opened = itertools.chain([*itertools.islice(stream, 1)], stream)
            stream = (frame for frame in itertools.takewhile(lambda _: not stop.requested.is_set(), opened))
        output = stack.enter_context(_table(options, items, model.classes))
        progress = stack.enter_context(Progress("predicting", None)) if options.output else None
        results = pipeline.run(stream, output.recorded)
        if options.annotate:
            from fer_jax.inference.annotate import annotating

            drawn = annotating(results, inputs.Products(options.annotate, items), model.classes)
            results = stack.enter_context(contextlib.closing(drawn))
        if view:
            results = stack.enter_context(contextlib.closing(_shown(results, sys.stderr.isatty())))
        for result in results:
            first, name = result.rows[0], result.frame.source.name
            if not result.recorded:
                output.add(result.rows)
            if options.summary:
                summary.add(result)
            counts[first.status] += len(result.rows)
            if first.error:
                log.warning("%s: %s", name, first.error)
            if first.status == "no_face" and result.size and max(result.size) <= _FACE_SIZED and not hinted:
                log.warning("No face was found in %s, which %s", name, _CROPPED_HINT)
                hinted = True
            if progress:
                progress.advance(1)
        if options.summary:
            summary.write(options.summary)
    _finish(counts, options.output)


def explain(options: Namespace) -> None:
    from fer_jax.inference import gradcam
    from fer_jax.inference.explain import MOST_FACES, Column, sheet

    names, items = options.model or [folder.SHIPPED], inputs.expand(options.inputs, options.output)
    stages = options.stage * len(names) if len(options.stage) == 1 else options.stage or [""] * len(names)
    if len(stages) != len(names):
        raise UserError("give --stage once for all models, or once for each")
    products = inputs.Products(options.output, items)
    places = [products.path(item, "explained", ".png") for item in items]
    inputs.require_apart(places, _protected(items, names, options.detector_path))
    columns = []
    for name, stage in zip(names, stages, strict=True):
        model = predictor.load(name, options.detector, options.detector_path)
        require_one_of("--label", options.label or model.classes[0], model.classes)
        columns.append(Column("/".join(Path(name).parts[-2:]), model, gradcam.choose_stage(model, stage)))
    # A model that takes aligned faces needs the landmarks, which only its own detector gives.
    finder, counts = (
        max((column.model for column in columns), key=lambda model: model.aligned),
        collections.Counter[str](),
    )
    for item, place in zip(items, places, strict=True):
        try:
            frame = next(frames(item))
            if frame.time is not None:
                raise ValueError("a video; explain takes pictures")
            image = frame.load()
        except (OSError, ValueError) as error:
            log.warning("%s: %s", item.name, images.cause(error))
            counts["unreadable"] += 1
            continue
        if not (cuts := finder.cut(image, options.cropped, options.largest)):
            log.warning(
                "%s: no face was found%s", item.name, f"; it {_CROPPED_HINT}" * (max(image.size) <= _FACE_SIZED)
            )
            continue
        if len(cuts) > MOST_FACES:
            log.warning("%s: showing the leftmost %d of %d faces", item.name, MOST_FACES, len(cuts))
        sheet(place, image, cuts[:MOST_FACES], columns, options.label)
        print(place)
    _finish(counts, None)


def export(options: Namespace) -> None:
    from fer_jax.inference.export import export

    inputs.require_apart([options.output], _protected([], [options.model]))
    if options.output.suffix.lower() != ".onnx" or options.output.is_dir():
        raise UserError(f"{options.output}: --output must be a file whose name ends in .onnx")
    difference = export(folder.load(options.model), options.output)
    print(f"Wrote {options.output}. Its probabilities in ONNX Runtime are within {difference:.1g} of the model's.")
