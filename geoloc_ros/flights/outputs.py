"""What a replay leaves behind: fixes.csv, the track for other programs, the report and a summary."""

import csv
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.replay import Result
from geoloc_ros.flights.report import write_report
from geoloc_ros.flights.score import OUTAGE_S, Score, score
from geoloc_ros.flights.tracks import TRACKS, write_tracks
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Status
from geoloc_ros.onboard.imu_health import SETTLING_S
from geoloc_ros.tables import number_cell, text_cell

_POSITION = ("lat", "lon", "height_m", "yaw_deg", "sigma_m", "vn", "ve", "vd")
COLUMNS = ("file", "t_s", "status", *_POSITION, "ms", "reason", "sent")


@dataclass(frozen=True)
class Summary:
    """`str` of it is for the terminal."""

    score: Score
    lines: list[str]
    fixes: Path
    report: Path | None
    learned: Path | None = None

    def __str__(self) -> str:
        files = {"Calibration learned in flight": self.learned, "Fixes": self.fixes, "Report": self.report}
        return "\n".join([*self.lines, *(f"{name}: {path}" for name, path in files.items() if path)])


def write_outputs(out: Path, flight: Flight, results: Iterable[Result], area: Map, report: bool = True) -> Summary:
    """`results` may be the running replay: each row is written as it comes, so a stopped run keeps what it did."""
    out.mkdir(parents=True, exist_ok=True)
    page, kept = out / "report.html", []
    if (out / "fixes.csv").exists():  # an earlier run's would pass for this one's
        for earlier in (page, *(out / name for name in TRACKS)):
            earlier.unlink(missing_ok=True)
    with (out / "fixes.csv").open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for result in results:
            writer.writerow(_row(result))
            kept.append(result)
    scored = score(kept, flight)
    lines = [*_describe(scored), *(_without_imu(kept) if len(flight.imu) else []), *flight.notes]
    write_tracks(out, flight, kept)
    if report:
        write_report(page, flight, kept, area, scored, lines)
    return Summary(scored, lines, out / "fixes.csv", page if report else None)


def _row(result: Result) -> list[str]:
    estimate, position = result.estimate, result.estimate.position
    cells = [""] * len(_POSITION)
    if position:
        cells = [number_cell(position.lat, 8), number_cell(position.lon, 8)]
        cells += [number_cell(value, 2) for value in (position.height_m, position.yaw_deg, position.sigma_m)]
        cells += [number_cell(value, 3) for value in position.velocity_ned or (None, None, None)]
    cells += [number_cell(result.ms, 1), result.reason, str(int(result.sent))]
    stamp = repr(round(float(estimate.t_s), 6))
    return [text_cell(result.name), stamp, estimate.status.value, *cells]


def _describe(scored: Score) -> list[str]:
    statuses = ", ".join(f"{scored.statuses[status]:,} {status.value}" for status in Status)
    lines = [
        _sent(scored),
        f"Placed {scored.placed:,} of {scored.frames:,} frames ({statuses}), at {scored.median_ms:.1f} ms a frame.",
    ]
    if len(errors := scored.errors_m):
        lines.append(
            f"Error against the truth: median {scored.median_m:.1f} m, 95% within {np.percentile(errors, 95):.1f} m, "
            f"worst {errors.max():.1f} m. False fixes: {scored.false_fixes}"
            + (f", of which {scored.false_sent} sent." if scored.false_fixes else ".")
        )
    if len(errors_m_s := scored.velocity_errors):
        rms = np.sqrt(np.mean(errors_m_s**2))
        lines.append(f"Error of the velocity sent: {rms:.2f} m/s RMS, worst {errors_m_s.max():.2f} m/s.")
    if scored.placed:
        held = f" The 95% ellipse holds the truth in {scored.coverage:.0%} of frames." if len(errors) else ""
        lines.append(f"Median sigma: {scored.median_sigma_m:.1f} m.{held}")
    if scored.leading:
        reason, count = scored.leading
        lines.append(f"Leading refusal: {reason.name}, in {count:,} of the frames. {reason.text}")
    return lines


def _without_imu(results: list[Result]) -> list[str]:
    """Of a flight that has one. A moment at the start, before the IMU takes over, is not counted."""
    placed = [each for each in results if each.estimate.position]
    first = next((index for index, each in enumerate(placed) if each.inertial), None)
    prompt = first is not None and placed[first].estimate.t_s - placed[0].estimate.t_s <= SETTLING_S
    without_s = [each.estimate.t_s for each in placed[first if prompt else 0 :] if each.inertial is False]
    if not without_s:
        return []
    return [
        f"{len(without_s):,} of the {len(placed):,} positions, between {without_s[0]:.1f} and {without_s[-1]:.1f} s, "
        "were found without the IMU. There the recorded attitude stood in, and the ceiling applied."
    ]


def _sent(scored: Score) -> str:
    if not (count := int(scored.sent.sum())):
        return f"Sent to the autopilot: none of {scored.frames:,} frames."
    share = math.floor(1000 * count / scored.frames) / 10  # rounded down, so that 100% means every frame
    return (
        f"Sent to the autopilot: {share:g}% ({count:,} of {scored.frames:,} frames). "
        f"First sent after {scored.first_sent_s:.1f} s; longest gap after that {scored.longest_gap_s:.1f} s."
    ) + (f" Gaps of over {OUTAGE_S:g} s, in which it must dead-reckon: {scored.outages:,}." if scored.outages else "")
