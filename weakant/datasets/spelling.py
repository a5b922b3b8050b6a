"""Letter case, spacing and invisible characters do not make another label, subject or tier."""

import unicodedata
from collections import Counter
from collections.abc import Iterable


def tidy(text: str) -> str:
    if not text.isprintable():
        text = "".join(c for c in text if c.isspace() or not _is_invisible(c))
    return " ".join(unicodedata.normalize("NFC", text).split())


def key(text: str) -> str:
    """Equal for texts that mean the same."""
    return tidy(text).lower()


def commonest(texts: Iterable[str]) -> dict[str, str]:
    """For each text, the commonest spelling of those that mean the same. Lower case wins a tie."""
    written = Counter(texts)
    counts: Counter[str] = Counter()
    for text, count in written.items():
        counts[tidy(text)] += count
    best = {text.lower(): text for text in sorted(counts, key=lambda text: (counts[text], text))}
    return {text: best[key(text)] for text in written}


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cs") or character in "\u200b\ufeff\ufffe\uffff"
