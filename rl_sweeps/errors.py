"""Errors that are shown as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something the user can fix. The message names the cause and the remedy."""


class Unpackable(Exception):
    """These seeds would affect each other in one process. The message says how."""


def suggestion(typed: str, valid: Iterable[str]) -> str:
    """A sentence with the nearest valid name, or all of them when none is near."""
    by_lower_case = {name.lower(): name for name in sorted(valid)}
    if nearest := difflib.get_close_matches(typed.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    names = list(by_lower_case.values())
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
