"""Interprets the words of labels, and merges labels that overlap into one timeline.

A span answers up to three questions, each of which may be open: what she does, whether she
ruminates, and whether she lies. Where two labels disagree, that question is left open.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from gateway.behaviour.labels import CODE_COUNT, FIRST_CUSTOM_CODE
from gateway.errors import HerdgateError
from gateway.herd.identity import letters_of

STANDARD = ("eating", "ruminating", "walking", "resting")


class Span(NamedTuple):
    """A time in which a cow's behaviour, rumination and posture are each known or open."""

    start: float  # on the clock of the recording's samples
    end: float
    behaviour: str | None = None  # "eating", "walking", "still" or a behaviour of the user's own
    ruminating: bool | None = None
    lying: bool | None = None
    model_labelled: bool = False  # `ruminating` was judged by a model, not seen on the cow


class LabelInterval(NamedTuple):
    """An interval in the words of whoever labelled it."""

    start: float
    end: float
    label: str
    posture: str = ""


# Lying and standing alone mean that she is still, unless another label says what she does.
_STILL_BY_DEFAULT = "still by default"
_MEANINGS: dict[str, tuple[str | None, bool | None, bool | None]] = {
    "eating": ("eating", False, False),
    "walking": ("walking", False, False),
    "ruminating": ("still", True, None),
    "resting": ("still", False, None),
    "still": ("still", None, None),
    "lying": (_STILL_BY_DEFAULT, None, True),
    "standing": (_STILL_BY_DEFAULT, None, False),
    "": (None, None, None),
}
_SYNONYMS = {
    "eating": ("eat", "grazing", "graze", "feeding", "feed", "foraging"),
    "walking": ("walk",),
    "ruminating": ("rumination", "ruminate"),
    "resting": ("rest", "idle", "idling"),
    "lying": ("lie", "laying"),
    "standing": ("stand",),
    "": ("other", "unknown", "unlabelled", "unlabeled", "unobserved", "na", "nan", "none", "null"),
}
_WORDS = {
    **{word: meaning for meaning, words in _SYNONYMS.items() for word in words},
    **{meaning: meaning for meaning in _MEANINGS},
}


class Vocabulary:
    """A dictionary of what labels mean, with the user's own words and behaviours."""

    def __init__(self, meanings: Mapping[str, str], behaviours: Mapping[str, str]) -> None:
        #: The user's own behaviours, each with the standard one that it counts as.
        self.custom: dict[str, str] = {}
        self._names: dict[str, str] = {}
        for name, standard in behaviours.items():
            self.add_behaviour(name, standard)
        self._renamed = {_key(label): meaning for label, meaning in meanings.items()}
        for label, meaning in meanings.items():
            if self._read(meaning) is None:
                raise HerdgateError(
                    f"--label {label}={meaning}: a label can mean {', '.join(STANDARD)}, still,"
                    " lying, standing, two of them like 'lying ruminating', or a name given with"
                    " --behaviour."
                )

    def add_behaviour(self, name: str, counts_as: str) -> None:
        """Adds a behaviour of the user's own, which counts as a standard one."""
        standard = _WORDS.get(letters_of(counts_as))
        if standard not in STANDARD:
            raise HerdgateError(
                f"{name!r} cannot count as {counts_as!r}. Choose one of {', '.join(STANDARD)}."
            )
        if letters_of(name) in _MEANINGS:
            raise HerdgateError(f"{name!r} cannot be a behaviour of your own. Choose another name.")
        self.custom.setdefault(self._names.setdefault(letters_of(name), name), standard)
        if len(self.custom) > (limit := CODE_COUNT - FIRST_CUSTOM_CODE):
            raise HerdgateError(f"A model can have at most {limit} behaviours of your own.")

    def is_defined(self, label: str) -> bool:
        """Says whether the user has given the label a meaning."""
        return _key(label) in self._renamed or letters_of(label) in self._names

    def knows(self, label: str) -> bool:
        """Says whether the label has a meaning, standard or the user's."""
        return self._meaning(label) is not None

    def spans(self, interval: LabelInterval) -> list[Span]:
        """Returns what an interval's words mean, as overlapping spans for `merge_spans`."""
        given = [
            Span(interval.start, interval.end, *meaning)
            for meaning in self._meaning(interval.label) or ()
        ]
        postures = self._meaning(interval.posture) or ()
        return given + [Span(interval.start, interval.end, lying=lying) for _, _, lying in postures]

    def _meaning(self, label: str) -> list[tuple[str | None, bool | None, bool | None]] | None:
        return self._read(self._renamed.get(_key(label), label))

    def _read(self, label: str) -> list[tuple[str | None, bool | None, bool | None]] | None:
        if name := self._names.get(letters_of(label)):
            _, ruminating, lying = _MEANINGS[self.custom[name]]
            return [(name, ruminating, lying)]
        words = [letters_of(label)] if letters_of(label) in _WORDS else _words(label)
        if not all(word in _WORDS for word in words):
            return None
        return [_MEANINGS[_WORDS[word]] for word in words]


def merge_spans(spans: Iterable[Span]) -> tuple[list[Span], float]:
    """Returns spans in order without overlaps, and the seconds in which behaviours contradict."""
    edges: dict[float, list[tuple[tuple[Any, ...], int]]] = {}
    for span in spans:
        edges.setdefault(round(span.start, 3), []).append((span[2:], 1))
        edges.setdefault(round(span.end, 3), []).append((span[2:], -1))
    open_now: Counter[tuple[Any, ...]] = Counter()
    flat: list[Span] = []
    contradicted_s = 0.0
    for start, end in pairwise(sorted(edges)):
        for answers, change in edges[start]:
            open_now[answers] += change
        open_now = +open_now
        behaviours, ruminating, lying = ({a[at] for a in open_now} - {None} for at in range(3))
        given = behaviours - {_STILL_BY_DEFAULT} or ({"still"} if behaviours else set())
        if len(given) > 1:
            contradicted_s += end - start
            ruminating = set()
        seen = any(a[1] is not None and not a[3] for a in open_now)
        span = Span(
            start,
            end,
            _only(given),
            _only(ruminating),
            _only(lying),
            len(ruminating) == 1 and not seen,
        )
        if flat and flat[-1].end == start and flat[-1][2:] == span[2:]:
            flat[-1] = flat[-1]._replace(end=end)
        elif span[2:5] != (None, None, None):
            flat.append(span)
    return flat, contradicted_s


def _only(answers: set[Any]) -> Any:
    return next(iter(answers)) if len(answers) == 1 else None


def _key(label: str) -> str:
    """Returns a key for comparing labels, in which codes like -1 and 1 stay apart."""
    return letters_of(label) if any(map(str.isalpha, label)) else label


def _words(label: str) -> list[str]:
    return [letters_of(word) for word in "".join(c if c.isalnum() else " " for c in label).split()]
