"""Times as people type them: seconds or [HH:]MM:SS.ff, with a decimal point or comma."""

import re
from collections.abc import Iterable

_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # 1,234: over a thousand, or just over one
_PLAIN = re.compile(r"\d+(\.(\d\d?|\d{4,}))?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:\.\d+)?)")
_SECONDS = re.compile(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?")


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The marks that some time in a table certainly uses before its decimals."""
    certain = (re.findall("[.,]", text) for text in texts if not _GROUPED.fullmatch(text))
    return {marks[-1] for marks in certain if marks}


def seconds(text: str, marks: set[str]) -> float:
    """Parse one time, given the `decimal_marks` of its table. Raises ValueError with the reason."""
    if _PLAIN.fullmatch(text):  # nearly all are
        return round(float(text), 6)
    if typed := re.fullmatch(r"(\d+):(\d\d) \(h:mm\)", text):
        first, second = typed.groups()
        raise ValueError(
            f"{first}:{second} is in a cell formatted as hours and minutes, but may mean minutes and "
            f"seconds; type 0:{first:0>2}:{second} for minutes and seconds, or {first}:{second}:00 for hours"
        )
    number = re.sub(r"\s*s(ec(ond)?s?)?$", "", text.lower())
    number = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", number)  # noqa: RUF001
    if grouped := _GROUPED.fullmatch(number):
        mark = grouped[1]
        if marks != {mark} and (marks or mark == ","):
            as_decimal, as_thousands = number.replace(mark, ".") + "0", number.replace(mark, "")
            raise ValueError(f"{text!r} could mean {as_decimal} or {as_thousands}; write one of those")
    if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+|\d{1,3}(\.\d{3})+,\d+", number):
        number = re.sub(r"[.,](?=.*[.,])", "", number)
    number = number.replace(",", ".")
    if _SECONDS.fullmatch(number):
        return round(float(number), 6)
    if (clock := _CLOCK.fullmatch(number)) and not (clock[1] and int(clock[2]) > 59):
        return round(int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3]), 6)
    if number.startswith("-"):
        raise ValueError(f"{text!r} is before the video's first frame, which is at 0")
    raise ValueError(f"{text!r} is not seconds or [HH:]MM:SS.ff" if text else "is empty")


def milliseconds(text: str) -> float:
    """In seconds. Here 1.500 is as doubtful as 1,500, whatever the other times are."""
    return seconds(re.sub(r"\s*ms(ec)?$", "", text), {".", ","}) / 1000


def written_by_tool(text: str) -> float:
    """A time that a program wrote, so its point or comma is decimal. It may be negative."""
    if text.startswith("-"):
        return -written_by_tool(text[1:].lstrip("-"))
    return seconds(text, set(re.findall("[.,]", text)[-1:]))


def looks_like_time(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d[\d:.,\u00a0\u202f]*([eE][+-]?\d\d?)?", text))


def is_minus_one(text: str) -> bool:
    """Some datasets give a step that did not happen this as both of its times."""
    return bool(re.fullmatch(r"[-\u2212]1([.,]0*)?([eE]\+?0+)?", text))
