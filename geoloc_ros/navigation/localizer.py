"""The whole pipeline, one frame at a time. `onboard` runs it, in flight and in replay."""

import math
from dataclasses import replace

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal
from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.rectify import Picture, footprint
from geoloc_ros.geometry.rectify import area as area_of
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.acquisition import Acquisition
from geoloc_ros.navigation.calibration import Calibration, read_calibration
from geoloc_ros.navigation.filter import MOUNT, PLACE, TAKEOFF, Filter, worst_sigma
from geoloc_ros.navigation.follower import Follower
from geoloc_ros.navigation.frames import Delay, image_fault, known_only
from geoloc_ros.navigation.health import Health
from geoloc_ros.navigation.integrity import REPORTED, Tracks
from geoloc_ros.navigation.messages import Estimate, Frame, Status
from geoloc_ros.navigation.odometry import Odometry, Step
from geoloc_ros.navigation.reporting import Reporter
from geoloc_ros.navigation.searcher import Searcher
from geoloc_ros.navigation.settings import Settings
from geoloc_ros.navigation.track import MOUNT_VERDICT_MATCHES, Track
from geoloc_ros.registration.pose import Match
from geoloc_ros.registration.search import Matcher
from geoloc_ros.registration.view import cell_grid

_MATCH_EVERY_S = 0.28  # every third frame at 10 Hz
_FIX_S = 1.5  # after a match
MIN_CELLS = 500  # in a view: eight patches
_MIN_DESCENT = math.cos(math.radians(62))  # of the image's middle
_MAP_ERROR_M, _LOST_SIGMA_M, _LOST_SIGMA_HEIGHTS = 3.0, 15.0, 0.05
_FORGOTTEN = 2.0  # times the sigma at which a track is lost
_AIRBORNE_M = 3.0
CLOCK_RESET_S, _CLOCK_RESET_FRAMES = 1.0, 5
_FIRST_STEP_S = 60.0


class Localizer:
    """Frames in, estimates out. Its time comes only from stamps, and it is not thread-safe.

    With `live`, no frame waits for a search of the map, which is spread over the frames that follow.
    """

    def __init__(self, area: Map, camera: Camera, settings: Settings | None = None, live: bool = False) -> None:
        settings = settings or Settings()
        measured = read_calibration(settings.calibration).on_map(area.id)
        known = measured.model_dump(exclude_none=True, include=set(Settings.model_fields))
        self.settings = settings = settings.model_copy(update=known)
        self.calibration, self.camera = measured, camera.zoomed(measured.focal_scale or 1)
        self._area, self._live = area, live
        self._mount = rotation(settings.mount_yaw_deg, settings.mount_pitch_deg, settings.mount_roll_deg)
        middle = self.camera.rays(np.array([[camera.width - 1, camera.height - 1]]) / 2)[0]
        self._middle_ray = middle / np.linalg.norm(middle)
        matcher = Matcher(area)
        self._follower, self._acquisition = Follower(area, matcher, self._middle_ray), Acquisition(area, matcher)
        self._lowest_m = cell_grid(area, 0).gsd_m * math.sqrt(MIN_CELLS / area_of(footprint(self.camera, np.eye(3))))
        self._reporter = Reporter(
            area.frame,
            self.camera,
            measured,
            settings.map_error_m or max(_MAP_ERROR_M, area.source_gsd_m),
            settings.takeoff_elevation_m,
        )
        self._zoom = 1.0
        self.reset()

    def reset(self) -> None:
        """Forget everything, the start too."""
        self._tracks: Tracks | None = None
        self._pad: Array | None = None
        self._hint: Array | None = None
        self.match: Match | None = None  # that corrected the reported track in the last frame
        self._restart()

    def _restart(self) -> None:
        """Begin a new run of stamps. Nothing that depends on time is kept."""
        self._t_s = self._tried_s = -math.inf
        self._late = 0
        self._reason: Refusal | None = Refusal.NO_MATCH
        self._health, self._delay = Health(), Delay(self.calibration.delay_s or 0)
        self._odometry, self._searcher = Odometry(self._mount), Searcher(self._acquisition, self._live)
        if self._tracks:
            self._tracks = Tracks(self._tracks.belief)

    def start_at(self, lat: float, lon: float) -> None:
        """Where the aircraft is now. On frames that are `landed` it is reported, and odometry carries it up.

        In the air it only says where to look first.
        """
        place = np.array(self._area.frame.to_local(lat, lon)) - self.calibration.map_offset_m
        self._pad = self._hint = place if np.isfinite(place).all() else None

    @property
    def best_support(self) -> float:
        """Of the likeliest place, reported or not, on the scale of `registration.significance`."""
        return max((track.support for track in self._tracks.all), default=0.0) if self._tracks else 0.0

    def step(self, frame: Frame) -> Estimate:
        """A bad frame costs that frame only. This raises InputError only if the map turns out to be damaged."""
        self.match = None
        if not self._in_order(frame.t_s):
            return Estimate(frame.t_s, Status.LOST, None, Refusal.BAD_STAMP)
        dt_s, self._t_s = min(frame.t_s - self._t_s, _FIRST_STEP_S), frame.t_s
        frame = self._on_plane(self._delay(known_only(frame)))
        if frame.zoom != self._zoom and 0 < frame.zoom < math.inf:
            self._zoom, self._reporter = frame.zoom, replace(self._reporter, camera=self.camera.zoomed(frame.zoom))
        picture, fault = self._picture(frame, dt_s)

        mount_error = self._tracks.belief.filter.x[MOUNT] if self._tracks else np.zeros(2)
        step = self._odometry.step(frame, dt_s, picture, mount_error)
        tracks = self._advance(step)

        fault = fault or self._unmatchable(step, tracks)
        picture = None if fault else picture
        if picture and (step.t_s - self._tried_s >= _MATCH_EVERY_S or step.broken):
            self._follow(tracks, picture, step)
        if self._searcher.step(step, picture, tracks, self._hint) and tracks.leader is None:
            self._reason = Refusal.NO_MATCH
        return self._estimate(step, tracks, fault)

    def hear_imu(self, rows: Array) -> None:
        """(N, 7) as `IMU_COLUMNS`. Give a frame's samples before the frame."""

    def coast(self, readings: Frame) -> Estimate:
        """The position at an instant that has no image. An image that is up to half a second older may still come."""
        return Estimate(readings.t_s, Status.LOST, None, Refusal.NO_IMAGE)

    @property
    def inertial(self) -> bool:
        """Whether the IMU carried the last estimate."""
        return False

    def learned(self) -> Calibration | None:
        """The calibration that this flight has measured so far. None until it has measured something."""
        return None

    def _in_order(self, t_s: float) -> bool:
        if not math.isfinite(t_s):
            return False
        self._late = self._late + 1 if t_s <= self._t_s else 0
        if t_s < self._t_s and (t_s < self._t_s - CLOCK_RESET_S or self._late > _CLOCK_RESET_FRAMES):
            self._restart()
        return t_s > self._t_s

    def _on_plane(self, frame: Frame) -> Frame:
        """With its heading from the map's north, which far from the map's middle is not true north."""
        if frame.yaw_deg is None or self._tracks is None:
            return frame
        plane = self._area.frame
        return replace(
            frame, yaw_deg=frame.yaw_deg - plane.convergence_deg(*plane.to_geodetic(*self._tracks.belief.place))
        )

    def _picture(self, frame: Frame, dt_s: float) -> tuple[Picture | None, Refusal | None]:
        fault = image_fault(frame, self.camera)
        if fault or frame.image is None:
            return None, fault
        picture, moved_rad = Picture(frame.image, self._reporter.camera), 0.0
        if self._tracks and self._tracks.belief in self._tracks.all:
            estimator = self._tracks.belief.filter
            least_m_s = math.hypot(*estimator.x[3:5]) - 2 * worst_sigma(estimator.p[3:5, 3:5])
            moved_rad = least_m_s * dt_s / estimator.above_ground_m
        fault = self._health.check(picture, moved_rad)
        return None if fault else picture, fault

    def _advance(self, step: Step) -> Tracks:
        if self._tracks is None:
            self._tracks = Tracks(self._first_belief(step))
        tracks = self._tracks
        tracks.advance(step)
        if self._pad is not None and step.landed:
            tracks.lead_with(tracks.belief.standing_at(self._pad, self._reporter.map_error_m))
        elif tracks.leader or (step.height_m or 0) > _AIRBORNE_M:  # it has left the pad, and may land elsewhere
            self._pad = None
        for track in list(tracks.all):
            limit_m = self.settings.lost_sigma_m or max(
                _LOST_SIGMA_M, _LOST_SIGMA_HEIGHTS * track.filter.above_ground_m
            )
            sigma_m = self._reporter.sigma_m(track)
            if step.t_s - track.matched_s > _FIX_S and not sigma_m <= limit_m:
                track.suspect = True  # unfit to fly on, but still the best place to look
                if track is not tracks.leader or step.landed or not sigma_m <= _FORGOTTEN * limit_m:
                    tracks.drop(track)
        return tracks

    def _first_belief(self, step: Step) -> Track:
        terrain = self._area.terrain
        estimator = Filter(terrain, step.attitude, step.height_m or 0, self.calibration.mount_sigma_rad)
        place = np.zeros(2) if self._hint is None else self._hint
        given_m = self.settings.takeoff_elevation_m if terrain.known else None
        estimator.x[PLACE], estimator.x[TAKEOFF] = place, terrain.elevation(place) if given_m is None else given_m
        sideways = self._mount @ self._middle_ray
        return Track(estimator, math.hypot(*sideways[:2]) / max(sideways[2], _MIN_DESCENT), self._lowest_m)

    def _unmatchable(self, step: Step, tracks: Tracks) -> Refusal | None:
        estimator = tracks.belief.filter
        if step.height_m is None:
            return Refusal.NO_HEIGHT
        if (estimator.ned_from_camera @ self._middle_ray)[2] < _MIN_DESCENT:
            return Refusal.TOO_OBLIQUE
        height_m = estimator.above_ground_m if tracks.leader else max(estimator.above_ground_m, step.height_m)
        return Refusal.TOO_LOW if step.landed or height_m < self._lowest_m * self._zoom else step.refusal

    def _follow(self, tracks: Tracks, picture: Picture, step: Step) -> None:
        self._tried_s = step.t_s
        for track in tracks.all:
            outcome = self._follower.attempt(track, picture, step, tracks)
            if track is tracks.leader:
                self._reason = outcome if isinstance(outcome, Refusal) else None
        tracks.judge()

    def _estimate(self, step: Step, tracks: Tracks, fault: Refusal | None) -> Estimate:
        track = tracks.trusted(2 * self._reporter.sigma_m(tracks.belief))
        turned = 0 if self.settings.gimbal else (track or tracks.belief).quarter_turns
        if turned >= MOUNT_VERDICT_MATCHES:
            return Estimate(step.t_s, Status.LOST, None, Refusal.WRONG_MOUNT)
        if track is None:
            if any(rival.support >= REPORTED and not tracks.clear(rival) for rival in tracks.rivals):
                reason: Refusal | None = Refusal.AMBIGUOUS
            else:
                reason = Refusal.DISAGREES if tracks.leader and not tracks.leader.suspect else self._reason
            return Estimate(step.t_s, Status.LOST, None, fault or reason or Refusal.CONFIRMING)
        confirmed, recent = track is tracks.leader, step.t_s - track.matched_s <= _FIX_S
        if not confirmed and (fault or not recent):
            return Estimate(step.t_s, Status.LOST, None, fault or Refusal.CONFIRMING)
        if not track.misses and recent:
            self._reason = None
        self.match = track.match if track.matched_s == step.t_s else None
        position = self._reporter.position(track, confirmed and not turned, bool(turned))
        return Estimate(step.t_s, Status.FIX if recent else Status.COAST, position, fault or self._reason)
