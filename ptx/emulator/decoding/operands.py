"""Operands as text."""

import re
from collections.abc import Iterable

from ptx.errors import PtxError

_OPERAND = re.compile(r"(?:[^,{\[(]|\{[^}]*+\}?|\[[^\]]*+\]?|\([^)]*+\)?)++")


def split(text: str) -> list[str]:
    is_plain = "{" not in text and "(" not in text
    parts = [part.strip() for part in (text.split(",") if is_plain else _OPERAND.findall(text))]
    return [] if parts == [""] else parts


def elements(text: str, count: int | None = None) -> list[str]:
    """Of "{a, b}" or "(a, b)"; anything else is its own only element."""
    parts = split(text[1:-1]) if text[:1] + text[-1:] in ("{}", "()") else [text]
    if count is not None and len(parts) != count:
        raise PtxError(f"expected {count} elements, got {text[:60]!r}")
    return parts


def braced(parts: Iterable[str]) -> str:
    return "{" + ",".join(parts) + "}"


def two_results(text: str) -> tuple[str, str]:
    """Of "d|p". The second is empty where there is none."""
    first, _, second = text.partition("|")
    return first.strip(), second.strip()


def inside_brackets(text: str) -> str:
    if text[:1] + text[-1:] != "[]":
        raise PtxError(f"expected an address in brackets, got {text[:60]!r}")
    return text[1:-1].strip()
