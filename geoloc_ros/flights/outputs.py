"""What a replay leaves behind: fixes.csv, the track for other programs, the report and a summary."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.replay import Result
from geoloc_ros.flights.report import write_report
from geoloc_ros.flights.score import Score, score
from geoloc_ros.flights.tracks import TRACKS, write_tracks
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Status
from geoloc_ros.tables import number_cell, text_cell

COLUMNS = ("file", "t_s", "status", "lat", "lon", "height_m", "yaw_deg", "sigma_m", "vn", "ve", "vd", "ms", "reason")


@dataclass(frozen=True)
class Summary:
    """`str` of it is for the terminal."""

    score: Score
    lines: list[str]
    fixes: Path
    report: Path | None

    def __str__(self) -> str:
        return "\n".join([*self.lines, f"Fixes: {self.fixes}", *([f"Report: {self.report}"] if self.report else [])])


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
    scored = score(kept, flight.truth)
    lines = [*_describe(scored), *flight.notes]
    write_tracks(out, flight, kept)
    if report:
        write_report(page, flight, kept, area, scored, lines)
    return Summary(scored, lines, out / "fixes.csv", page if report else None)


def _row(result: Result) -> list[str]:
    estimate, position = result.estimate, result.estimate.position
    cells = [""] * 8
    if position:
        cells = [number_cell(position.lat, 8), number_cell(position.lon, 8)]
        cells += [number_cell(value, 2) for value in (position.height_m, position.yaw_deg, position.sigma_m)]
        cells += [number_cell(value, 3) for value in position.velocity_ned or (None, None, None)]
    reason = estimate.reason.value if estimate.reason else ""
    stamp = repr(round(float(estimate.t_s), 6))
    return [text_cell(result.name), stamp, estimate.status.value, *cells, number_cell(result.ms, 1), reason]


def _describe(scored: Score) -> list[str]:
    statuses = ", ".join(f"{scored.statuses[status]:,} {status.value}" for status in Status)
    lines = [
        f"Placed {scored.placed:,} of {scored.frames:,} frames ({statuses}), at {scored.median_ms:.1f} ms a frame."
    ]
    if len(errors := scored.errors_m):
        lines.append(
            f"Error against the truth: median {scored.median_m:.1f} m, 95% within {np.percentile(errors, 95):.1f} m, "
            f"worst {errors.max():.1f} m. False fixes: {scored.false_fixes}."
        )
    if scored.placed:
        held = f" The 95% ellipse holds the truth in {scored.coverage:.0%} of frames." if len(errors) else ""
        lines.append(f"Median sigma: {scored.median_sigma_m:.1f} m.{held}")
    for reason, count in scored.refusals.most_common(1):
        lines.append(f"Leading refusal: {reason.value}, in {count:,} of the frames. {reason.advice}")
    return lines
