"""Brings the catalogues in line with the sentences in the source. `make messages` runs it."""

import re
import sys
from pathlib import Path
from typing import Any

from babel.messages import Catalog, Message, extract, pofile

from gateway.i18n import CATALOGUES, LANGUAGES

SOURCE_DIR = Path(__file__).parents[1]
EXTRACTORS = {".py": "python", ".html": "jinja2"}
KEYWORDS = {"_": None, "N_": None, "ngettext": (1, 2)}
HEADER: dict[str, Any] = {
    "project": "herdgate",
    "header_comment": "# docs/developer/translating.md says who made this, and how to change it.",
    **dict.fromkeys(("version", "msgid_bugs_address", "last_translator", "language_team"), "-"),
}


def source_messages() -> Catalog:
    """Returns every marked sentence, with the files that use it."""
    messages = Catalog()
    for path in sorted(SOURCE_DIR.rglob("*.*")):
        if path.suffix in EXTRACTORS and re.search(r"\b(N?_|ngettext)\(", path.read_text("utf-8")):
            found = extract.extract_from_file(
                EXTRACTORS[path.suffix], path, KEYWORDS, options={"silent": "false"}
            )
            for _line, text, _comments, _context in found:
                messages.add(text, locations=[(path.relative_to(SOURCE_DIR).as_posix(), 0)])
    return messages


def read_catalogue(language: str) -> Catalog:
    """Returns a language's catalogue, which is empty if the language is new."""
    path = CATALOGUES / f"{language}.po"
    if not path.exists():
        return Catalog(language, fuzzy=False, **HEADER)
    with path.open("rb") as file:
        return pofile.read_po(file, abort_invalid=True)


def write_catalogue(catalogue: Catalog) -> None:
    """Saves a catalogue sorted and without line numbers, so that it changes only with its text."""
    for message in catalogue:
        message.flags &= {"fuzzy"}  # Babel takes "5% of" for a format.
    with (CATALOGUES / f"{catalogue.locale}.po").open("wb") as file:
        pofile.write_po(
            file, catalogue, width=0, sort_output=True, include_lineno=False, ignore_obsolete=True
        )


def is_translated(message: Message) -> bool:
    """Tells whether a message has all its forms, and is not marked for a second look."""
    return bool(message.string and all(message.string)) and not message.fuzzy


def main(new_languages: list[str]) -> None:
    """Updates every catalogue, starts those of the new languages, and counts what is missing."""
    messages = source_messages()
    for language in sorted({*LANGUAGES, *new_languages} - {"en"}):
        catalogue = read_catalogue(language)
        catalogue.update(messages, no_fuzzy_matching=True, update_creation_date=False)
        write_catalogue(catalogue)
        missing = sum(not is_translated(message) for message in catalogue)
        print(f"{language}: {missing} of {len(catalogue)} messages are untranslated.")


if __name__ == "__main__":
    main(sys.argv[1:])
