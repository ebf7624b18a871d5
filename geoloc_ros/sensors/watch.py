"""When things last happened."""

import math
from collections.abc import Callable, Hashable

Clock = Callable[[], float]

SILENT_S = 1.5  # a topic has stopped by then: a slow link's and a slow camera's messages come once a second


class Watch:
    """It forgets everything when the clock runs backwards, so that no old event becomes recent a second time."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._latest_s = -math.inf
        self._marks: dict[Hashable, float] = {}

    def now(self) -> float:
        now_s = self._clock()
        if now_s < self._latest_s:
            self._marks.clear()
        self._latest_s = now_s
        return now_s

    def mark(self, event: Hashable) -> None:
        self._marks[event] = self.now()

    def forget(self, event: Hashable) -> None:
        self._marks.pop(event, None)

    def age(self, event: Hashable) -> float:
        """Seconds since the event was marked; infinite if it never was."""
        return self.now() - self._marks.get(event, -math.inf)

    def lasted(self, condition: Hashable, holds: bool = True) -> float:
        """Seconds for which every call has said that the condition holds."""
        now_s = self.now()
        if not holds:
            self.forget(condition)
            return 0.0
        return now_s - self._marks.setdefault(condition, now_s)
