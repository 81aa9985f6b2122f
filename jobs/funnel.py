"""The few lines that end a run: what came in, what was kept, and why the rest was not."""

from collections import Counter

from worldtrace.schemas.reasons import Reason

_TOP_REASONS = 5


def ingest_lines(counts: Counter[str]) -> list[str]:
    files = _notes(counts, files_known="read before", files_skipped="not GPS data", files_refused="refused")
    traces = _notes(
        counts,
        traces_duplicate="duplicates left out",
        traces_grown="in place of a shorter copy",
        traces_forgotten="forgotten",
        traces_damaged="read in part",
        bad_rows="bad rows",
    )
    return [
        f"files         {counts['files']:,}{files}",
        f"traces        {counts['traces']:,} new, {counts['fixes']:,} fixes{traces}",
    ]


def _notes(counts: Counter[str], **meanings: str) -> str:
    notes = [f"{counts[name]:,} {meaning}" for name, meaning in meanings.items() if counts[name]]
    return f" ({', '.join(notes)})" if notes else ""


def process_lines(counts: Counter[str]) -> list[str]:
    if not counts["traces"]:
        return ["processed     nothing: every trace is up to date"]
    redone = _notes(counts, traces_redone="again, for new settings or roads")
    dropped = Counter({reason: counts[f"dropped.{reason.code}"] for reason in Reason})
    n_thinned = dropped.pop(Reason.THINNED)
    return [
        f"processed     {counts['traces']:,} traces{redone}, {counts['fixes']:,} fixes",
        f"trajectories  {counts['trajectories']:,} kept, {counts['points']:,} points at 1 Hz",
        f"fixes         {counts['fixes_kept']:,} kept, {n_thinned:,} thinned, {dropped.total():,} rejected",
        *(f"{n:>12,}  {reason.code}: {reason.meaning}" for reason, n in dropped.most_common(_TOP_REASONS) if n),
    ]
