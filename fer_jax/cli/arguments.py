"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import fer_jax

_OVERRIDE = "--config."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fer-jax", description="Facial expression recognition in JAX.")
    parser.add_argument("--version", action="version", version=fer_jax.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str = "") -> argparse.ArgumentParser:
        epilog = example and f"--config.KEY=VALUE sets a config key, as in --config.{example}"
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, epilog=epilog, allow_abbrev=False)

    train = command("train", "train a config; the same command again resumes", "train.epochs=5")
    sweep = command("sweep", "train a grid of config values and seeds, and compare them", "train.epochs=5")
    for each in (train, sweep):
        each.add_argument("--config", required=True, help="a shipped config's name, such as demo, or a file")
        each.add_argument("--workdir", type=Path, help="default: runs/NAME, with a suffix for overrides")
        hosts = each.add_argument_group("several hosts")
        hosts.add_argument("--distributed", action="store_true", help="find the other hosts from Slurm or the TPU VM")
        hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or name the first process's address")
        hosts.add_argument("--processes", type=int, metavar="N", help="and the number of processes")
        hosts.add_argument("--process", type=int, metavar="I", help="and this one's number, from 0")
    sweep.add_argument("--grid", action="append", default=[], metavar="KEY=A,B", help="values to try; may be repeated")
    sweep.add_argument("--seeds", metavar="0,1,2", help="the same as --grid seed=0,1,2")

    data = command("data", "show what a data set holds, as training would read it", "data.format=raf")
    data.add_argument("--json", action="store_true", help="print JSON")
    data.add_argument("--sheet", type=Path, metavar="FILE.png", help="draw a contact sheet of each class")
    prepare = command("prepare", "detect, align and pack a data set once", "data.detector=haar")
    evaluate = command("evaluate", "score a model on a data set", "data.frames=1")
    evaluate.add_argument("--split", action="append", default=[], help="a split to score; default: all but train")
    for each in (data, prepare, evaluate):
        each.add_argument("path", metavar="PATH", help="a data set as downloaded, or tfds:NAME")
    for each in (prepare, evaluate):
        each.add_argument("--output", required=True, type=Path, metavar="DIR")
    for each in (data, prepare):
        each.add_argument("--config", help="take the data.* and input.* keys from this config")

    compare = command("compare", "set runs side by side, with mean and spread over seeds")
    compare.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="run folders, or a sweep's folder")
    compare.add_argument("--plot", type=Path, metavar="FILE.png", help="default: compare.png in a sweep's folder")

    predict = command("predict", "label the faces in photos, videos or a camera")
    explain = command("explain", "draw where a model looks, by Grad-CAM")
    export = command("export", "write a model as ONNX")
    for each in (evaluate, predict, export):
        each.add_argument("--model", default="shipped", metavar="DIR", help="a model or run folder; default: shipped")
    predict.add_argument("inputs", nargs="+", metavar="INPUT", help="photos, videos, folders, or camera[:NUMBER]")
    predict.add_argument("--output", type=Path, metavar="FILE", help="a .csv or .jsonl file; default: print a table")
    predict.add_argument("--format", choices=("csv", "jsonl"), help="print this in place of the readable table")
    predict.add_argument("--fps", type=float, default=0, metavar="N", help="frames to read a second; default: all")
    predict.add_argument("--annotate", type=Path, metavar="DIR", help="draw labelled copies, and a plot of each video")
    predict.add_argument("--summary", type=Path, metavar="FILE.csv", help="write a row for each video and face")
    predict.add_argument("--no-view", action="store_true", help="with a camera: no live view")
    explain.add_argument("inputs", nargs="+", metavar="INPUT", help="photos or folders")
    explain.add_argument("--output", required=True, type=Path, metavar="DIR")
    explain.add_argument("--model", action="append", default=[], metavar="DIR", help="repeat it to compare models")
    explain.add_argument("--stage", action="append", default=[], help="default: the last with maps of 5x5 or more")
    explain.add_argument("--label", default="", help="the class to explain; default: the model's answer")
    for each in (predict, explain):
        each.add_argument("--cropped", action="store_true", help="each picture is one face; skip detection")
        each.add_argument("--largest", action="store_true", help="only each picture's largest face")
        each.add_argument("--detector", default="auto", choices=("auto", "yunet", "mtcnn", "haar"))
        each.add_argument("--detector-path", default="", metavar="FILE", help="a local copy of the detector's weights")
    export.add_argument("--output", required=True, type=Path, metavar="FILE.onnx")
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The options, with each --config.KEY=VALUE in `overrides`."""
    parser, overrides, rest, words = _parser(), {}, [], iter(argv)
    for word in words:
        if word.startswith(_OVERRIDE):
            key, equals, text = word.removeprefix(_OVERRIDE).partition("=")
            overrides[key] = text if equals else next(words, None)
            if overrides[key] is None:
                parser.error(f"{word} needs a value, as in {word}=VALUE")
        else:
            rest.append(word)
    options = parser.parse_args(rest, argparse.Namespace(overrides=overrides))
    explicit = [getattr(options, name, None) is not None for name in ("coordinator", "processes", "process")]
    if any(explicit) and not all(explicit):
        parser.error("--coordinator, --processes and --process go together")
    if overrides and options.command in ("compare", "predict", "explain", "export"):
        parser.error(f"{options.command} takes no --config keys")
    return options
