"""Numbers, lists and other people's words, as they stand inside a message."""

from collections.abc import Iterable, Sequence


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """A mend for a name that is not among `choices`: the nearest one, or else the list."""
    import difflib

    by_folded = {choice.lower().replace("_", "-"): choice for choice in sorted(choices)}
    folded = word[:100].lower().replace("_", "-")
    if near := difflib.get_close_matches(folded, list(by_folded)[:2000], n=8, cutoff=0.6):

        def edits(choice: str) -> tuple[int, bool, int, str]:
            shared = sum(block.size for block in difflib.SequenceMatcher(None, folded, choice).get_matching_blocks())
            return max(len(folded), len(choice)) - shared, len(choice) != len(folded), len(choice) - shared, choice

        return f"Did you mean {by_folded[min(near, key=edits)]}?"
    listed = f"Choose from {listing(list(by_folded.values()), most=20)}." if by_folded else ""
    return f"{listed} {otherwise}".strip()


def listing(words: Sequence[str], most: int = 5) -> str:
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    for least, size, unit, digits in ((172800, 86400, "d", 1), (3600, 3600, "h", 1), (90, 60, "min", 0)):
        if seconds >= least:
            return f"{seconds / size:.{digits}f} {unit}"
    return f"{seconds:.0f} s"


def size(amount: int) -> str:
    power = min(4, max(0, amount.bit_length() - 1) // 10)
    return f"{amount / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{amount} B"


def quote(text: str) -> str:
    """Someone's text inside a message: on one line, and short."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
