"""Whether a closed loop was steady, and its table."""

from collections.abc import Iterable

import numpy as np

from benchmarks.campaign.figures import rms
from benchmarks.closed_loop.loop import Looped
from benchmarks.table import show
from geoloc_ros.autopilot.sender import PERIOD_S

_LEAST_SENT = 0.95
# Root mean squares over a third. Sound fixes from 2,000 m tilt the estimator by about 1.2°, and a runaway by 4°.
_ERROR_M, _ERROR_HEIGHTS, _TILT_DEG = 3.0, 0.02, 2.0
_GROWTH = 2.0  # from the first third to the last, which counts only above half the limit
_HEADER = (
    *("Height, m", "Imagery", "Sent", "Our error, m RMS: first third", "last", "Estimator's, m: first", "last"),
    *("worst", "Its tilt, °: first", "last", "worst", "Resets", "Steady"),
)


def share_sent(flight: Looped) -> float:
    return len(flight.sent) * PERIOD_S / flight.duration_s


def thirds(flight: Looped) -> np.ndarray:
    """(3, 3): our error, the estimator's, and its tilt's, as a root mean square over each third, or NaN."""

    def of(t_s: np.ndarray, errors: np.ndarray) -> list[float]:
        third = np.minimum(3 * t_s // flight.duration_s, 2)
        return [rms(errors[third == each]) for each in range(3)]

    sent, estimated = flight.sent, flight.estimated
    errors = (sent, sent["error_m"]), (estimated, estimated["error_m"]), (estimated, flight.tilt_deg)
    return np.array([of(samples["t_s"], each) for samples, each in errors])


def faults(flight: Looped) -> list[str]:
    """Empty if it was steady."""
    errors, limit_m = thirds(flight), max(_ERROR_M, _ERROR_HEIGHTS * flight.height_m)
    limits = np.array([limit_m, limit_m, _TILT_DEG])
    found = {
        "too little sent": share_sent(flight) < _LEAST_SENT,
        "reset": flight.resets > 0,
        "our error": (errors[0] > limit_m).any(),
        "the estimator's error": not (errors[1] <= limit_m).all(),
        "tilt": not (errors[2] <= _TILT_DEG).all(),
        "growing": (errors[:, 2] > np.maximum(_GROWTH * errors[:, 0], limits / 2)).any(),
    }
    return [fault for fault, holds in found.items() if holds]


def _row(flight: Looped) -> list[object]:
    ours, theirs, tilt = thirds(flight)[:, ::2]
    metres = [f"{error:,.1f}".replace("nan", "") for error in (*ours, *theirs, flight.estimated["error_m"].max())]
    degrees = [f"{error:.2f}" for error in (*tilt, flight.tilt_deg.max())]
    verdict = f"**no**: {', '.join(found)}" if (found := faults(flight)) else "yes"
    return [
        f"{flight.height_m:,.0f}",
        flight.imagery,
        f"{share_sent(flight):.1%}",
        *metres,
        *degrees,
        flight.resets,
        verdict,
    ]


def print_table(flights: Iterable[Looped]) -> None:
    show(_HEADER, map(_row, flights))
