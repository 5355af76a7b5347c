"""Loads and checks a model bundle, which is a folder of ONNX files and a manifest.

Nothing in it is ever run as Python.

The top of the manifest describes the classifiers for a dense signal, and `inputs` those for other
kinds of input. Where a neck bundle has none for a kind, the starter's are used.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, model_validator

from gateway.behaviour.features import FEATURE_VERSION, features
from gateway.behaviour.input_kind import InputKind
from gateway.behaviour.input_kinds import INPUT_KINDS
from gateway.behaviour.labels import (
    CODE_COUNT,
    FIRST_CUSTOM_CODE,
    Behaviour,
    CustomBehaviour,
    Placement,
)
from gateway.behaviour.model import (
    BINARY_QUESTIONS,
    MAX_WINDOW_S,
    MIN_WINDOW_S,
    STANDARD_BEHAVIOURS,
    Classifier,
    Model,
    Question,
)
from gateway.behaviour.signal import RATE_HZ, resample
from gateway.behaviour.windows import Floats
from gateway.errors import HerdgateError
from gateway.i18n import _

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
STARTER = Path(__file__).with_name("starter")
MAX_MANIFEST_BYTES = 2_000_000  # a hundred times the starter's
MAX_ONNX_BYTES = 30_000_000  # more would not leave a small Pi its memory
MAX_EXAMPLES_BYTES = 1_000_000
MIN_BATCH_ROWS = 96  # An SVM takes 15 kB for each, and is no faster with more.
BATCH_BYTES = 2_000_000  # A row takes less memory than the model's file.
ANSWER_TOLERANCE = 0.02  # of a probability; processors differ by about a millionth


class BundleFile(BaseModel):
    """Names a file in the bundle's folder."""

    file: Annotated[str, Field(pattern=r"^[\w-]+\.(onnx|f16)$")]
    sha256: str


class OnnxFile(BundleFile):
    """Names a classifier, with the answers by which it is checked."""

    known_answers: list[list[float]]  # the probabilities for each of the manifest's known windows


class InputManifest(BaseModel):
    """Describes the classifiers for one kind of input other than a dense signal."""

    feature_version: int
    classes: Annotated[list[str], Field(min_length=2)]
    scores: dict[str, Any]
    files: dict[Question, OnnxFile]
    known_features: Annotated[list[list[float]], Field(min_length=1, max_length=64)]
    examples: dict[Question, BundleFile] = {}


class Versions(BaseModel):
    """Holds the two versions that are read before the rest of a manifest."""

    format_version: int
    feature_version: int


class Manifest(Versions):
    """Describes a bundle: its classes, classifiers, scores and checks."""

    placement: Placement
    rate_hz: int
    lowest_rate_hz: float
    coarse_below_hz: float
    window_s: Annotated[int, Field(ge=MIN_WINDOW_S, le=MAX_WINDOW_S)]
    classes: Annotated[list[str], Field(min_length=2)]
    custom_behaviours: Annotated[
        dict[str, Literal["eating", "ruminating", "walking", "resting"]],
        Field(max_length=CODE_COUNT - FIRST_CUSTOM_CODE),
    ]
    default: str
    training_cows: list[str]
    credit: str
    scores: dict[str, Any]
    families: dict[str, dict[Question, OnnxFile]]
    known_windows: Annotated[list[tuple[float, float]], Field(min_length=1, max_length=64)]
    examples: dict[Question, BundleFile] = {}  # rows of features, as little-endian half floats
    inputs: dict[str, InputManifest] = {}
    taught_until: dict[str, float] = {}  # for each cow of an adapted model, her last label's end

    @property
    def default_scores(self) -> dict[str, Any]:
        """Returns the scores of the family that runs, on cows left out, if it has any."""
        scores = self.scores.get(self.default)
        return scores if isinstance(scores, dict) else {}

    @property
    def files_in_use(self) -> list[BundleFile]:
        """Returns the files that a gateway needs."""
        groups: list[Mapping[Question, BundleFile]] = [self.families[self.default], self.examples]
        groups += [files for part in self.inputs.values() for files in (part.files, part.examples)]
        return [files[question] for files in groups for question in sorted(files)]

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if "behaviour" not in self.families.get(self.default, {}):
            raise ValueError(f"the default must be one of: {', '.join(self.families)}")
        for name, part in self.inputs.items():
            if "behaviour" not in part.files or len(set(map(len, part.known_features))) > 1:
                raise ValueError(f"the classifiers for {name} input are not whole")
        classes = set(self.classes).union(*(part.classes for part in self.inputs.values()))
        if unknown := classes - {*STANDARD_BEHAVIOURS, *self.custom_behaviours}:
            raise ValueError(f"no standard behaviour is given for {', '.join(sorted(unknown))}")
        return self


@dataclass(frozen=True, eq=False, kw_only=True)
class Bundle(Model):
    """A loaded model with its manifest, and an id that follows from the files in use."""

    id: str
    folder: Path
    manifest: Manifest


def load_bundle(path: Path | None = None) -> Bundle:
    """Returns the bundle in that folder, or the starter, after checking its known answers."""
    folder = path or STARTER
    manifest = _read_manifest(folder / MANIFEST)
    files = manifest.families[manifest.default]
    known = known_features(manifest.known_windows, manifest.window_s)
    identity = manifest.model_dump_json(
        include={"placement", "window_s", "classes", "custom_behaviours"}
    ) + "".join(entry.sha256 for entry in manifest.files_in_use)
    bundle = Bundle(
        id=hashlib.sha256(identity.encode()).hexdigest()[:10],
        folder=folder,
        manifest=manifest,
        placement=manifest.placement,
        window_s=manifest.window_s,
        lowest_rate_hz=manifest.lowest_rate_hz,
        coarse_below_hz=manifest.coarse_below_hz,
        behaviours=tuple(manifest.classes),
        custom_behaviours=tuple(
            CustomBehaviour(name, Behaviour[standard.upper()])
            for name, standard in manifest.custom_behaviours.items()
        ),
        classifiers=_classifiers(folder, files, known, manifest.classes),
        examples=_examples(folder, manifest.examples, known.shape[1]),
    )
    inputs = _input_models(folder, manifest, bundle.custom_behaviours)
    lacks_some = path and manifest.placement == "neck" and len(inputs) < len(INPUT_KINDS)
    return replace(bundle, inputs=inputs, fallbacks=_starter_inputs() if lacks_some else {})


@cache
def _starter_inputs() -> dict[InputKind, Model]:
    return _input_models(STARTER, _read_manifest(STARTER / MANIFEST), ())


def _input_models(
    folder: Path, manifest: Manifest, customs: tuple[CustomBehaviour, ...]
) -> dict[InputKind, Model]:
    return {
        kind: Model(
            placement=manifest.placement,
            window_s=kind.window_s,
            lowest_rate_hz=kind.lowest_rate_hz,
            behaviours=tuple(part.classes),
            custom_behaviours=customs,
            classifiers=_classifiers(
                folder, part.files, np.array(part.known_features, np.float32), part.classes
            ),
            examples=_examples(folder, part.examples, len(part.known_features[0])),
            describe=kind.features,
            kind=kind,
        )
        for name, part in manifest.inputs.items()
        if (kind := INPUT_KINDS.get(name)) and kind.feature_version == part.feature_version
    }


def _classifiers(
    folder: Path, files: dict[Question, OnnxFile], known: Floats, classes: list[str]
) -> dict[Question, Classifier]:
    return {
        question: _verified_classifier(
            folder, entry, known, 2 if question in BINARY_QUESTIONS else len(classes)
        )
        for question, entry in files.items()
    }


def _examples(
    folder: Path, files: dict[Question, BundleFile], width: int
) -> dict[Question, Floats]:
    examples: dict[Question, Floats] = {}
    for question, entry in files.items():
        content = _read_checked(folder, entry, MAX_EXAMPLES_BYTES)
        whole = content and width and len(content) % (2 * width) == 0
        if not (whole and np.isfinite(values := np.frombuffer(content, "<f2")).all()):
            raise HerdgateError(
                _(
                    "{path} does not hold rows of {width} features.",
                    path=folder / entry.file,
                    width=width,
                )
            )
        examples[question] = values.reshape(-1, width).astype(np.float32)
    return examples


def known_features(windows: list[tuple[float, float]], window_s: int) -> Floats:
    """Returns the features of synthetic windows, each given as (size in g, beat in Hz)."""
    size, beat_hz = np.array(windows).T[:, :, None, None]
    t = np.arange(window_s * RATE_HZ)[:, None] / RATE_HZ
    sweep = np.sin(t * t * [2.9, 3.7, 4.3])  # puts some power in every band
    xyz = [0.0, 0.6, 0.8] + size * (np.sin(2 * np.pi * beat_hz * t + [0, 1, 2]) + sweep / 2)
    return features(resample(xyz.astype(np.float32), window_s))


def open_onnx(content: bytes) -> Any:
    """Returns an ONNX Runtime session that runs on one thread and keeps no spare memory."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # or the largest batch's memory is kept for good
    options.enable_mem_pattern = False  # or a plan is kept for every size of batch
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def onnx_classifier(content: bytes) -> Classifier:
    """Returns a function from rows of features to probabilities, run by ONNX Runtime."""
    session, max_rows = open_onnx(content), max(MIN_BATCH_ROWS, BATCH_BYTES // len(content))

    def probabilities(feature_rows: Floats) -> Floats:
        if len(feature_rows) > max_rows:
            parts = np.array_split(feature_rows, -(-len(feature_rows) // max_rows))
            return np.concatenate([probabilities(part) for part in parts])
        # A single row would take another path through ONNX Runtime, which rounds differently.
        rows = feature_rows.repeat(2, axis=0) if len(feature_rows) == 1 else feature_rows
        return np.asarray(
            session.run(["probabilities"], {"features": rows})[0][: len(feature_rows)]
        )

    return probabilities


def _read(path: Path, limit_bytes: int) -> bytes:
    try:
        if not path.is_file():
            raise HerdgateError(
                _(
                    "{folder} is not a whole model bundle: it has no {file}",
                    folder=path.parent,
                    file=path.name,
                )
            )
        if path.stat().st_size > limit_bytes:
            raise HerdgateError(
                _(
                    "{path} is over the limit of {limit} MB",
                    path=path,
                    limit=limit_bytes // 1_000_000,
                )
            )
        return path.read_bytes()
    except OSError as error:
        raise HerdgateError(
            _("cannot read {path}: {error}", path=path, error=error.strerror)
        ) from error


def _read_manifest(path: Path) -> Manifest:
    content = _read(path, MAX_MANIFEST_BYTES)
    try:
        versions = Versions.model_validate_json(content)
        if (versions.format_version, versions.feature_version) != (FORMAT_VERSION, FEATURE_VERSION):
            raise HerdgateError(
                _(
                    "{folder} has format version {format} and feature version {features}, but "
                    "this herdgate needs {needed_format} and {needed_features}. Export it again "
                    "with this version's herdgate-train.",
                    folder=path.parent,
                    format=versions.format_version,
                    features=versions.feature_version,
                    needed_format=FORMAT_VERSION,
                    needed_features=FEATURE_VERSION,
                )
            )
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise HerdgateError(
            _("{path} is not a valid manifest: {error}", path=path, error=where + first["msg"])
        ) from error


def _read_checked(folder: Path, entry: BundleFile, limit_bytes: int) -> bytes:
    path = folder / entry.file
    content = _read(path, limit_bytes)
    if hashlib.sha256(content).hexdigest() != entry.sha256:
        raise HerdgateError(
            _("{path} does not match its checksum. Copy the bundle again.", path=path)
        )
    return content


def _verified_classifier(
    folder: Path, entry: OnnxFile, known: Floats, answer_count: int
) -> Classifier:
    path, content = folder / entry.file, _read_checked(folder, entry, MAX_ONNX_BYTES)
    try:
        classifier = onnx_classifier(content)
        answers, expected = classifier(known), np.array(entry.known_answers)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise HerdgateError(_("{path} cannot be run: {error}", path=path, error=error)) from error
    shaped = answers.shape == expected.shape == (len(known), answer_count)
    if not (shaped and np.allclose(answers, expected, rtol=0, atol=ANSWER_TOLERANCE)):
        raise HerdgateError(
            _("{path} does not give the answers it gave when it was exported.", path=path)
        )
    return classifier
