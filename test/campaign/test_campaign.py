"""The campaign as an instrument, and a few minutes of it."""

import csv
import math
import os
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.campaign import figures, flying, sites
from benchmarks.campaign.__main__ import seeds
from benchmarks.campaign.flying import SAMPLE, Flown
from benchmarks.campaign.kinds import FRIENDLY, HOSTILE, draw_plan, kind_of
from benchmarks.campaign.staging import stage
from geoloc_ros.cli.main import app
from geoloc_ros.geometry.geodesy import moved
from geoloc_ros.navigation.localizer import Localizer

ROOT = Path(__file__).parents[2]


def samples(t_s, error_m, sigma_m=3.0):
    rows = np.zeros(len(t_s), SAMPLE)
    rows["t_s"], rows["error_m"], rows["sigma_m"] = t_s, error_m, sigma_m
    return rows


def test_a_run_of_misleading_fixes_is_one_event_even_across_a_silence():
    assert figures.events(samples([0, 1, 2, 9, 10, 11], [1, 16, 40, 40, 14, 16])) == 2
    assert figures.events(samples([0, 1], [9, 9], sigma_m=0.5)) == 0


def test_the_upper_bound_is_that_of_the_tables():
    assert figures.upper_bound(0, 30) == pytest.approx(2.996 / 30, 1e-3)
    assert figures.upper_bound(5, 1) == pytest.approx(10.513, 1e-3)


def test_availability_counts_the_wait_for_the_first_fix_and_outages_count_to_the_end():
    sent = samples(np.r_[np.arange(20, 40), np.arange(60, 70)] / 10, 1)
    flight = Flown(0, "wing", False, duration_s=10, sent=sent)
    assert figures.availability([flight]) == pytest.approx(0.3)
    assert figures.outages_s(flight) == pytest.approx([2.1, 3.1])


def test_a_third_of_the_flights_are_hostile_and_seeds_share_none():
    flights = seeds(6, 1, [])
    assert np.mean([kind_of(flight) in HOSTILE for flight in flights]) == pytest.approx(1 / 3, abs=0.01)
    assert {kind_of(flight) for flight in flights} == {*FRIENDLY, *HOSTILE}
    assert flights[:20] == seeds(1, 1, [])[:20]
    assert not set(flights) & set(seeds(6, 2, []))
    heights_m = [draw_plan(flight).height_m for flight in flights if kind_of(flight) in FRIENDLY]
    assert 40 <= min(heights_m) < 50
    assert 1500 < max(heights_m) <= 2000


def first(kind):
    return seeds(0.001, 0, [kind])[0]


@pytest.mark.parametrize("kind", [*FRIENDLY, *HOSTILE])
def test_every_kind_can_be_staged_and_lasts_as_long_as_it_was_counted(kind, tmp_path):
    plan = draw_plan(first(kind))
    simulation = stage(plan, True, tmp_path).simulation
    assert simulation.duration_s >= 0.9 * plan.least_s
    assert next(iter(simulation))[0].image.std() > 1


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_both_dates_of_a_site_are_turned_alike(data, seed):
    source = next(source for source in sites.sources(False) if source.name == "joplin")
    site = sites.draw_site(np.random.default_rng(seed), source, 100)
    middle = np.s_[site.grid.rows // 3 : -site.grid.rows // 3, site.grid.columns // 3 : -site.grid.columns // 3]
    shift, _ = cv2.phaseCorrelate(*(picture.rgb[middle].mean(2) for picture in (site.flown, site.mapped)))
    assert math.hypot(*shift) * site.grid.gsd_m < 2


@pytest.mark.parametrize("name", ["hamlet", "naip-years", "prairie"])
def test_a_flight_can_be_staged_over_each_sort_of_imagery(data, name, monkeypatch, tmp_path):
    source = next(source for source in sites.sources(False) if source.name == name)
    monkeypatch.setattr(sites, "sources", lambda built_in: [source])
    staged = stage(replace(draw_plan(first("multicopter")), height_m=source.lowest_m + 30), False, tmp_path)
    assert staged.site.source is source
    assert (staged.site.surface is not None) == (name == "hamlet")
    assert next(iter(staged.simulation))[0].image.std() > 3


def brief(kind):
    return replace(draw_plan(first(kind)), route_s=12)


def test_a_localiser_that_lies_for_a_second_is_caught_on_the_wire(monkeypatch):
    step = Localizer.step

    def lying(self, frame):
        estimate = step(self, frame)
        if not 8 <= frame.t_s < 9:
            return estimate
        lat, lon = moved(estimate.position.lat, estimate.position.lon, 80, 0)
        return replace(estimate, position=replace(estimate.position, lat=lat, lon=lon))

    monkeypatch.setattr(Localizer, "step", lying)
    flown = flying.fly(brief("multicopter"), True)
    wrong = flown.sent[figures.misleading(flown.sent)]
    assert figures.events(flown.sent) == 1
    assert wrong["t_s"][[0, -1]] == pytest.approx((8, 8.9), abs=0.11)
    assert wrong["error_m"] == pytest.approx(80, abs=8)


def test_one_seed_gives_a_folder_whose_replay_is_the_same_flight(tmp_path):
    flown = flying.fly(brief("gimbal"), True)
    command = shlex.split(flying.export(brief("gimbal"), True, tmp_path / "a flight"))
    assert CliRunner().invoke(app, [*command[1:], "--no-report"], catch_exceptions=False).exit_code == 0
    rows = list(csv.DictReader((tmp_path / "a flight/out/fixes.csv").read_text().splitlines()))
    assert len(flown.reported) > 20
    assert [float(row["sigma_m"]) for row in rows if row["lat"]] == pytest.approx(flown.reported["sigma_m"], abs=0.006)


def test_a_few_minutes_survive_a_kill_and_are_finished_under_torchrun(tmp_path):
    """Over whatever imagery there is. A change that misleads the autopilot on these friendly flights fails here."""
    campaign = ["-m", "benchmarks.campaign", "--hours", "0.07", "--seed", "0", "-o", tmp_path]
    with subprocess.Popen([sys.executable, *campaign, "--workers", "1"], cwd=ROOT, start_new_session=True) as killed:
        while not (done := list(tmp_path.glob("*/*.npz"))):
            assert killed.poll() is None
            time.sleep(0.1)
        os.killpg(killed.pid, signal.SIGKILL)
    written_ns = done[0].stat().st_mtime_ns

    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    run = subprocess.run([sys.executable, *torchrun, *campaign], cwd=ROOT, capture_output=True, text=True)
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    assert done[0].stat().st_mtime_ns == written_ns
    assert run.stdout.count("| **All** |") == 1
    assert (tmp_path / "seed-0.png").stat().st_size > 10_000

    flights = [Flown.read(path) for path in tmp_path.glob("*/*.npz")]
    friendly = [flight for flight in flights if not flight.hostile]
    assert sum(flight.duration_s for flight in flights) >= 0.07 * 3600
    assert len(flights) > len(friendly) >= 2
    assert sum(figures.events(flight.sent) for flight in friendly) == 0
    assert figures.availability(friendly) > 0.8
    assert np.median(np.concatenate([flight.sent["error_m"] for flight in friendly])) < 4
