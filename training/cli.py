"""Defines `herdgate-train`. The heavy libraries load only in a command, so that --help is quick."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from gateway.cli.output import print_table, say
from gateway.errors import HerdgateError
from gateway.system.threads import limit_numeric_threads
from training.labelled_options import DataArgument, with_label_options

if TYPE_CHECKING:
    from rich.progress import Progress

    from gateway.behaviour.bundle import Bundle
    from training.adapt_status import StatusFile
    from training.evaluation import Evaluation
    from training.families import Family
    from training.fitting import Fitter
    from training.labelled import LabelledData, LabelOptions

FEW_COWS = 5
MIN_DENSE_RATE_HZ = 0.95  # a logger at 1 Hz can still teach walking
NETWORK_LEAD_F1 = 0.01
TRAINING_EXTRA = ("matplotlib", "scipy", "skl2onnx", "sklearn")

app = typer.Typer(
    help="Train behaviour models for herdgate on labelled recordings.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

WindowOption = Annotated[
    int, typer.Option(metavar="SECONDS", help="How much signal one label is judged on.")
]


@app.command()
@with_label_options
def export(
    data: DataArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the model bundle.")],
    window: WindowOption = 5,
    default: Annotated[
        Literal["network", "svm", "logistic", "tree"] | None,
        typer.Option(help="The family that the gateway runs. Default: the best."),
    ] = None,
    report: Annotated[
        bool, typer.Option(help="Also write report.html and held-out.csv into the bundle.")
    ] = True,
    *,
    options: "LabelOptions",
) -> None:
    """Train, score on cows left out, and write a model bundle."""
    from training.bundling import write_bundle
    from training.families import EXPORTED
    from training.labelled import load_labelled

    _check_folder(out)
    labelled = load_labelled(data, options, note=say)
    if _holds_no_dense_signal(labelled):
        _export_inputs_only(labelled, out)
        return
    fitter = _prepare(labelled, window)
    out.mkdir(parents=True, exist_ok=True)
    evaluations = _score(fitter, EXPORTED)
    chosen = default or _best(evaluations)
    scores = {
        "method": "each cow left out of tuning and training; by time; unobserved counts as wrong",
        "rumination_is_model_labelled": labelled.rumination_is_model_labelled,
        **{name: evaluation.summary() for name, evaluation in evaluations.items()},
    }
    # A model of slow, even samples tells more from them than one for sparse samples would.
    inputs = _other_inputs(labelled) if fitter.training_set.coarse_below_hz > 1 else []
    say("Fitting on all cows, and checking the ONNX against scikit-learn.")
    write_bundle(fitter, chosen, scores, out, inputs)
    say(f"Wrote the bundle, {chosen} by default. Try: herdgate classify FILE --model {out}")
    if report:
        _write_results(fitter, evaluations, chosen, out / "report.html", out / "held-out.csv")


@app.command()
@with_label_options
def compare(
    data: DataArgument,
    window: WindowOption = 5,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML report on the best.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write its held-out predictions as CSV.")
    ] = None,
    *,
    options: "LabelOptions",
) -> None:
    """Score the exported families beside other methods, on cows left out."""
    from training.families import COMPARED, EXPORTED
    from training.labelled import load_labelled

    fitter = _prepare(load_labelled(data, options, note=say), window)
    for path in filter(None, (report, predictions)):
        path.parent.mkdir(parents=True, exist_ok=True)
    evaluations = _score(fitter, (*EXPORTED, *COMPARED))
    _write_results(fitter, evaluations, _best(evaluations), report, predictions)


@app.command()
@with_label_options
def adapt(
    data: DataArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the model bundle.")],
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The model to adapt. Default: the starter.")
    ] = None,
    status: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the progress, and then the scores, here as JSON."),
    ] = None,
    *,
    options: "LabelOptions",
) -> None:
    """Make a model for this barn from a little teaching."""
    from training.adapt_status import StatusFile

    status_file = StatusFile(status)
    status_file.write("running", 0)
    with status_file.reporting_errors():
        _adapt(data, options, model, out, status_file)


@app.command()
@with_label_options
def score(
    data: DataArgument,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The model to score. Default: the starter.")
    ] = None,
    by_cow: Annotated[bool, typer.Option(help="Give each cow a row of her own.")] = False,
    *,
    options: "LabelOptions",
) -> None:
    """Score a model against labelled recordings."""
    from training import scoring
    from training.labelled import load_labelled

    bundle = _bundle_for(model, options) if model or options.placement == "neck" else None
    labelled = load_labelled(data, _with_given_labels_only(options), note=say)
    _print_rows(
        {"input": name, **({"cow": cow} if by_cow else {}), **each.summary()}
        for name, evaluation in scoring.score(labelled, bundle).items()
        for cow, each in (evaluation.by_cow() if by_cow else {"": evaluation}).items()
    )
    if bundle and (seen := sorted(set(labelled.cows) & set(bundle.manifest.training_cows))):
        say(f"The model learned from cows named {', '.join(seen)}. If they are these, it flatters.")
    _note_model_labels(labelled)


def _note_model_labels(data: "LabelledData") -> None:
    if data.rumination_is_model_labelled:
        say("Rumination is scored against model-labelled spans, not observations.")


def _adapt(
    paths: list[Path], options: "LabelOptions", model: Path | None, out: Path, status: "StatusFile"
) -> None:
    from training import adaptation
    from training.derived_bundle import write_adapted
    from training.labelled import load_labelled

    _check_folder(out)
    if options.placement == "leg":
        raise HerdgateError("Only a neck model can be adapted. For a leg, use export.")
    base = _bundle_for(model, options)
    data = load_labelled(paths, _with_given_labels_only(options), note=say)
    with _progress_bars() as bars:
        bar = bars.add_task("Learning", total=1)

        def progress(share_done: float) -> None:
            bars.update(bar, completed=share_done)
            status.write("running", 0.1 + 0.85 * share_done)

        progress(0)
        adapted = adaptation.adapt(data, base, say, progress)
        write_adapted(base, adapted, out)
    scores = [each.scores() for each in adapted.inputs]
    _print_rows(
        {"input": each["input"], "model": age, **each[age]}
        for each in scores
        for age in ("old", "new")
    )
    if adapted.left_out == "times":
        say("With one cow, the scores are on her other times, and say little about a herd.")
    if adapted.is_better:
        say(f"The new model is better. Put it to use with: herdgate model install {out}")
    elif any(each.recorded and each.replaced for each in adapted.inputs):
        say("The new model knows these signals, but scores no better. Teach more cows to be sure.")
    else:
        say("The teaching brought no clear gain, so the model for these sensors is as it was.")
    status.write("done", 1, better=adapted.is_better, left_out=adapted.left_out, inputs=scores)


def _bundle_for(model: Path | None, options: "LabelOptions") -> "Bundle":
    from gateway.behaviour.bundle import load_bundle

    bundle = load_bundle(model)
    if bundle.placement != options.placement:
        raise HerdgateError(
            f"{model} is a model for the {bundle.placement}. Give --placement {bundle.placement}."
        )
    return bundle


def _with_given_labels_only(options: "LabelOptions") -> "LabelOptions":
    """Turns the search for rumination off unless it was asked for: a swinging collar fools it."""
    return replace(options, find_rumination=bool(options.find_rumination))


def _check_folder(out: Path) -> None:
    if out.is_file():
        raise HerdgateError(f"{out} is a file. --out takes a folder.")


def _print_rows(each: Iterable[dict[str, Any]]) -> None:
    rows = list(each)
    columns = list(dict.fromkeys(name for row in rows for name in row))
    print_table(columns, [[row.get(name) for name in columns] for row in rows])


def _progress_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), disable=not sys.stderr.isatty())


def _holds_no_dense_signal(data: "LabelledData") -> bool:
    chunks = (chunk for each in data.recordings for chunk in each.chunks)
    dense = any(c.xyz.shape[1] == 3 and c.rate_hz >= MIN_DENSE_RATE_HZ for c in chunks)
    return data.placement == "neck" and not dense


def _export_inputs_only(data: "LabelledData", out: Path) -> None:
    from training.derived_bundle import write_inputs_only

    inputs = _other_inputs(data) if len(data.cows) > 1 else []
    if not inputs:
        raise HerdgateError(
            "No useful model can be trained on these sparse samples or digests alone. It needs two"
            " cows or more, each with two behaviours. With less, try herdgate-train adapt."
        )
    _print_rows(
        {"input": kind.name, **scores}
        for fitter, scores in inputs
        if (kind := fitter.training_set.kind)
    )
    write_inputs_only(inputs, out)
    say(f"Wrote the bundle to {out}. For other sensors it holds the starter's classifiers.")


def _prepare(data: "LabelledData", window_s: int) -> "Fitter":
    from training.examples import draw_training_set
    from training.fitting import Fitter

    training_set = draw_training_set(data, window_s)
    say(f"Learning {', '.join(training_set.behaviours)} from {len(data.cows)} cows.")
    if len(data.cows) < FEW_COWS:
        say(f"That is few cows. With under {FEW_COWS}, the scores say little about a herd.")
    for name, cow in training_set.shown_by_one_cow().items():
        say(f"Only cow {cow} shows {name}, so it scores 0 when she is left out.")
    if data.placement == "neck" and "chewing" not in training_set.examples:
        say(
            "The model will say 'still' for both resting and ruminating. Telling them apart needs"
            " labels for both, in recordings at 10 Hz or more."
        )
    if data.placement == "neck" and "lying" not in training_set.examples:
        say(
            "The model will not tell when she lies, unless she wears a leg tag. That needs labels"
            " for both lying and standing still."
        )
    return Fitter(training_set)


def _score(fitter: "Fitter", families: Sequence["Family"]) -> dict[str, "Evaluation"]:
    from training.evaluation import cow_folds, evaluate

    steps = len(cow_folds(fitter.training_set.data.cows))
    with _progress_bars() as progress:
        bars = {family: progress.add_task(family.name, total=steps) for family in families}
        evaluations = {
            family.name: evaluate(fitter, family, advance=partial(progress.advance, bar))
            for family, bar in bars.items()
        }
    _print_rows({"model": name, **each.summary()} for name, each in evaluations.items())
    _note_model_labels(fitter.training_set.data)
    return evaluations


def _other_inputs(data: "LabelledData") -> list[tuple["Fitter", dict[str, Any]]]:
    """Returns a fitter, with its scores, for each other kind of input that the data can teach."""
    from gateway.behaviour.input_kinds import INPUT_KINDS
    from gateway.behaviour.usefulness import useless_score
    from training.evaluation import evaluate
    from training.families import input_family
    from training.fitting import Fitter
    from training.input_examples import draw_input_training_set

    inputs = []
    for kind in INPUT_KINDS.values():
        if training_set := draw_input_training_set(data, kind):
            fitter = Fitter(training_set)
            scores = evaluate(fitter, input_family(kind)).summary()
            say(f"From {kind.name} input, the mean F1 is {scores['overall_f1']}.")
            if useless_score(scores):
                say(f"That is of no use, so the model will leave {kind.name} input to the starter.")
            else:
                inputs.append((fitter, scores))
    return inputs


def _best(evaluations: dict[str, "Evaluation"]) -> str:
    """Returns the best family. The network, which alone knows other collars, wins a near tie."""
    from training.families import NETWORK

    lead = {NETWORK.name: NETWORK_LEAD_F1}
    return max(evaluations, key=lambda name: evaluations[name].overall_f1 + lead.get(name, 0))


def _write_results(
    fitter: "Fitter",
    evaluations: dict[str, "Evaluation"],
    chosen: str,
    report: Path | None,
    predictions: Path | None,
) -> None:
    from training.report import write_predictions, write_report

    if report:
        write_report(report, fitter, evaluations, chosen)
        say(f"Wrote {report}")
    if predictions:
        write_predictions(predictions, fitter, evaluations[chosen])
        say(f"Wrote {predictions}")


def main(arguments: list[str] | None = None) -> None:
    """Runs the command line, and exits with one line for an error that the user can mend."""
    limit_numeric_threads()
    try:
        app(arguments, prog_name="herdgate-train")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in TRAINING_EXTRA:
            raise
        sys.exit(
            f"herdgate-train: {error.name} is missing. In a checkout: pip install '.[training]'"
        )
    except (HerdgateError, OSError) as error:
        sys.exit(f"herdgate-train: {error}")
