"""How far one list has been crawled, so that later runs skip its pages."""

from worldtrace.pipelines.crawl.landing import Landing


class Bookmark:
    """Ranges of ids that have been dealt with, and the ids within them to come back for."""

    def __init__(self, landing: Landing, key: str) -> None:
        self._landing, self._name = landing, f"bookmarks/{key}"
        saved = landing.recall(self._name, {"ranges": [], "waiting": []})
        self._ranges: list[tuple[int, int]] = [(low, high) for low, high in saved["ranges"]]
        self.waiting: set[int] = set(saved["waiting"])

    def cover(self, low: int, high: int) -> None:
        """Both ends are included."""
        apart = []
        for other_low, other_high in self._ranges:
            if other_low <= high + 1 and low <= other_high + 1:
                low, high = min(low, other_low), max(high, other_high)
            else:
                apart.append((other_low, other_high))
        self._ranges = [*apart, (low, high)]

    def skip_covered(self, before: int) -> int:
        """The cursor for the next ids below `before` that are still to be read."""
        return next((low for low, high in self._ranges if low < before <= high + 1), before)

    def clear(self) -> None:
        self._ranges.clear()
        self.waiting.clear()

    def save(self) -> None:
        if self._ranges or self.waiting:
            self._landing.remember(self._name, {"ranges": self._ranges, "waiting": sorted(self.waiting)})
