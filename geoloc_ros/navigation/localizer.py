"""The whole pipeline, one frame at a time. `onboard` runs it, in flight and in replay."""

import math
from dataclasses import replace

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.estimator import Estimator
from geoloc_ros.estimation.filter import Filter
from geoloc_ros.estimation.health import Health
from geoloc_ros.estimation.standing import Standing
from geoloc_ros.estimation.state import Extrinsics
from geoloc_ros.estimation.step import Step
from geoloc_ros.geometry.attitude import rotation, turn
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.rectify import Picture, footprint
from geoloc_ros.geometry.rectify import area as area_of
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.acquisition import Acquisition
from geoloc_ros.navigation.calibration import Calibration, read_calibration
from geoloc_ros.navigation.follower import Follower
from geoloc_ros.navigation.frames import as_stored, image_fault
from geoloc_ros.navigation.integrity import REPORTED, Tracks
from geoloc_ros.navigation.messages import Estimate, Frame, Status
from geoloc_ros.navigation.odometry import Odometry
from geoloc_ros.navigation.reporting import Reporter
from geoloc_ros.navigation.searcher import Searcher
from geoloc_ros.navigation.self_calibration import learned, priors
from geoloc_ros.navigation.settings import Settings
from geoloc_ros.navigation.track import MOUNT_VERDICT_MATCHES, Track
from geoloc_ros.registration.pose import Match
from geoloc_ros.registration.search import Matcher
from geoloc_ros.registration.view import cell_grid
from geoloc_ros.sensors.ground import WASH_M
from geoloc_ros.sensors.preintegration import ImuBuffer
from geoloc_ros.sensors.telemetry import CLOCK_RESET_S

_MATCH_EVERY_S = 0.28  # every third frame at 10 Hz
_FIX_S = 1.5  # after a match
MIN_CELLS = 500  # in a view: eight patches
_MIN_DESCENT = math.cos(math.radians(62))  # of the image's middle
_MAP_ERROR_M, _LOST_SIGMA_M, _LOST_SIGMA_HEIGHTS = 3.0, 15.0, 0.05
_LOST_INERTIAL_M = 25.0  # the IMU vouches for the velocity, on which the autopilot can still fly safely
_LOST_SIGMA_S = 3.0  # of flight at the airspeed
_FORGOTTEN = 2.0  # times the sigma at which a track is lost
_CLOCK_RESET_FRAMES, _SAME_STAMP_S = 5, 1e-4
_LATEST_IMAGE_S, _BLIND_STEP_S = 0.55, 0.09  # no image is waited for any longer than the first
_REFOCUS = 0.005  # by which the focal length must change, for images to be measured with the new one


class Localizer:
    """Frames in, estimates out. Its time comes only from stamps, and it is not thread-safe.

    With `live`, no frame waits for a search of the map, which is spread over the frames that follow.
    """

    def __init__(
        self, area: Map, camera: Camera, settings: Settings | None = None, live: bool = False, learn_focal: bool = True
    ) -> None:
        settings = settings or Settings()
        measured = read_calibration(settings.calibration).on_map(area.id)
        known = measured.model_dump(exclude_none=True, include=set(Settings.model_fields))
        self.settings = settings = settings.model_copy(update=known)
        self.calibration, self.camera = measured, camera.zoomed(measured.focal_scale or 1)
        self._area, self._live = area, live
        self._mount = rotation(settings.mount_yaw_deg, settings.mount_pitch_deg, settings.mount_roll_deg)
        self._priors, self._imu = priors(measured, learn_focal), ImuBuffer()
        middle = self.camera.rays(np.array([[camera.width - 1, camera.height - 1]]) / 2)[0]
        self._middle_ray = middle / np.linalg.norm(middle)
        matcher = Matcher(area)
        self._follower, self._acquisition = Follower(area, matcher, self._middle_ray), Acquisition(area, matcher)
        self._lowest_m = cell_grid(area, 0).gsd_m * math.sqrt(MIN_CELLS / area_of(footprint(self.camera, np.eye(3))))
        self._reporter = Reporter(
            area.frame,
            self.camera,
            self._mount[:, 2],
            measured,
            settings.map_error_m or max(_MAP_ERROR_M, area.source_gsd_m),
            settings.takeoff_elevation_m,
        )
        self._zoom, self._focal = 1.0, 0.0
        self._epoch_s = math.nan  # the first frame's stamp, from which all times within are counted
        self.reset()

    def reset(self) -> None:
        """Forget everything, the start too."""
        self._tracks: Tracks | None = None
        self._imu_set_aside, self._setbacks = False, 0
        self._pad: Array | None = None
        self._hint: Array | None = None
        self.match: Match | None = None  # that corrected the reported track in the last frame
        self._restart()

    def _restart(self) -> None:
        """Begin a new run of stamps. Nothing that depends on time is kept."""
        self._t_s = self._tried_s = -math.inf
        self._late = 0
        self._reason: Refusal | None = Refusal.NO_MATCH
        self._health, self._standing = Health(), Standing()
        self._odometry = Odometry(self._mount, self._imu, self._priors.delay_s)
        self._searcher = Searcher(self._acquisition, self._live)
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
        if math.isnan(self._epoch_s) and math.isfinite(frame.t_s):
            self._epoch_s = frame.t_s
            self._imu.count_from(frame.t_s)
        return replace(self._step(as_stored(frame, self._epoch_s)), t_s=frame.t_s)

    def _step(self, frame: Frame) -> Estimate:
        self.match = None
        if not self._in_order(frame.t_s):
            return Estimate(frame.t_s, Status.LOST, None, Refusal.BAD_STAMP)
        self._odometry.readings.add(frame)
        self._focus(frame.zoom)
        picture, fault = self._picture(frame)
        step, tracks = self._advance(frame, picture)

        fault = fault or self._unmatchable(step, tracks)
        picture = None if fault else picture
        if picture and (frame.t_s - self._tried_s >= _MATCH_EVERY_S or step.broken):
            self._follow(tracks, picture, step)
        if self._searcher.step(step, picture, tracks, self._hint) and tracks.leader is None:
            self._reason = Refusal.NO_MATCH
        return self._estimate(frame.t_s, tracks, fault)

    def hear_imu(self, rows: Array) -> None:
        """(N, 7) as `IMU_COLUMNS`. Give a frame's samples before the frame."""
        self._imu.add(rows)

    def coast(self, readings: Frame) -> Estimate:
        """The position at an instant that has no image. An image that is up to half a second older may still come."""
        return replace(self._coast(as_stored(readings, self._epoch_s)), t_s=readings.t_s)

    def _coast(self, readings: Frame) -> Estimate:
        if self._tracks is None or not self.inertial or not readings.t_s >= self._t_s:
            return Estimate(readings.t_s, Status.LOST, None, Refusal.NO_IMAGE)
        settled_s = readings.t_s - _LATEST_IMAGE_S
        self._odometry.readings.add(readings)
        while settled_s - self._t_s >= _BLIND_STEP_S and self.inertial:
            t_s = min(settled_s, self._t_s + _LATEST_IMAGE_S)
            step, tracks = self._advance(replace(self._odometry.readings.at(t_s, readings)[0], t_s=t_s), None)
            self._searcher.step(step, None, tracks, self._hint)
        return self._estimate(readings.t_s, self._tracks, Refusal.NO_IMAGE)

    @property
    def inertial(self) -> bool:
        """Whether the IMU carried the last estimate."""
        return self._tracks is not None and self._tracks.belief.filter.inertial

    @property
    def away(self) -> bool:
        """Whether the aircraft is in the air or has left where it stood, whatever `Frame.landed` says."""
        return self._standing.away

    @property
    def nis(self) -> tuple[float, int]:
        """The normalised innovation squared of the last frame's features, and its degrees of freedom."""
        return (self._tracks and self._tracks.belief.filter.landmarks.nis) or (0.0, 0)

    def learned(self) -> Calibration | None:
        """The calibration that this flight has measured so far. None until it has measured something."""
        leader = self._tracks and self._tracks.leader
        return learned(self.calibration, leader.filter, self._mount) if leader and leader.seen else None

    def _in_order(self, t_s: float) -> bool:
        if not math.isfinite(t_s):
            return False
        self._late = self._late + 1 if t_s <= self._t_s else 0
        if t_s < self._t_s and (t_s < self._t_s - CLOCK_RESET_S or self._late > _CLOCK_RESET_FRAMES):
            self._restart()
        return t_s > self._t_s + _SAME_STAMP_S

    def _focus(self, zoom: float) -> None:
        """Follow the zoom, and the focal length as it is learned."""
        zoom = zoom if zoom > 0 else self._zoom
        focal = float(self._tracks.belief.state.x[at.FOCAL]) if self._tracks else 0.0
        if zoom != self._zoom or abs(focal - self._focal) > _REFOCUS:
            self._zoom, self._focal = zoom, focal
            self._reporter = replace(self._reporter, camera=self.camera.zoomed(zoom * math.exp(focal)))

    def _picture(self, frame: Frame) -> tuple[Picture | None, Refusal | None]:
        fault = image_fault(frame, self.camera)
        if fault or frame.image is None:
            return None, fault
        picture, moved_rad = Picture(frame.image, self._reporter.camera), 0.0
        if self._tracks and (self._tracks.belief in self._tracks.all or self.inertial):
            state = self._tracks.belief.state
            over_m_s = math.dist(state.x[at.GROUND_VELOCITY], state.x[at.CURRENT])
            least_m_s = over_m_s - 2 * state.sigma(at.GROUND_VELOCITY)
            moved_rad = least_m_s * min(frame.t_s - self._t_s, 1) / state.above_ground_m
        fault = self._health.check(picture, moved_rad)
        return None if fault else picture, fault

    def _advance(self, frame: Frame, picture: Picture | None) -> tuple[Step, Tracks]:
        self._arbitrate()
        self._t_s, plane, belief = frame.t_s, self._area.frame, self._tracks.belief if self._tracks else None
        north_deg = plane.convergence_deg(*plane.to_geodetic(*belief.place)) if belief else 0.0
        step = self._odometry.step(frame, picture, belief.state if belief else None, north_deg)
        step.focal, step.increments = self._focal, None if self._imu_set_aside else step.increments
        tracks = self._tracks = self._tracks or Tracks(self._first_belief(step))
        step.landed = self._standing.judge(tracks.belief.state, step, frame.t_s - tracks.belief.matched_s <= _FIX_S)
        if frame.landed and not step.landed and not (frame.height_m and self.away):
            step.height_m = None  # it is held at 0 until the flag is overruled
        if frame.landed and self._standing.rolling_out(tracks.belief.state):
            step.features = None
        tracks.advance(step)
        if self._pad is not None and step.landed:
            tracks.lead_with(tracks.belief.standing_at(self._pad, self._reporter.map_error_m))
        elif tracks.leader or (step.height_m or 0) > WASH_M:  # it has left the pad, and may land elsewhere
            self._pad = None
        for track in [track for track in tracks.all if frame.t_s - track.matched_s > _FIX_S]:
            of_limit = self._reporter.sigma_m(track) / self._lost_sigma_m(track)
            if not of_limit <= 1:
                track.suspect = True  # unfit to fly on, but still the best place to look
                if track is not tracks.leader or step.landed or not of_limit <= _FORGOTTEN:
                    tracks.drop(track)
        return step, tracks

    def _arbitrate(self) -> None:
        """Start again if all that was learned rests on moving features.

        If the images and the IMU cannot be reconciled, start again without the IMU, and let the map say why.
        """
        if self._tracks is None:
            return
        leader, belief = self._tracks.leader, self._tracks.belief
        irreconcilable = not leader and belief.mount_in_doubt
        self._imu_set_aside = irreconcilable or (self._imu_set_aside and (not leader or leader.quarter_turns > 0))
        if irreconcilable or belief.estimator.unsound:
            self._tracks, self._setbacks = None, 0 if irreconcilable else belief.estimator.setbacks
            self._hint = self._hint if belief.seen is None else belief.place.copy()
            self._searcher = Searcher(self._acquisition, self._live)

    def _lost_sigma_m(self, track: Track) -> float:
        """A wing cannot stop and wait for a better position, and it flies to looser limits."""
        inertial_m = max(_LOST_INERTIAL_M, _LOST_SIGMA_S * track.filter.air.wing_speed_m_s(track.state))
        least_m = inertial_m if track.filter.inertial else _LOST_SIGMA_M
        return self.settings.lost_sigma_m or max(least_m, _LOST_SIGMA_HEIGHTS * track.state.above_ground_m)

    def _first_belief(self, step: Step) -> Track:
        terrain = self._area.terrain
        first = Filter(terrain, Extrinsics(self._mount, np.array(self.settings.lever_arm_m)), self._priors, step)
        place = np.zeros(2) if self._hint is None else self._hint
        given_m = self.settings.takeoff_elevation_m if terrain.known else None
        first.state.x[at.PLACE], first.state.x[at.DOWN] = place, -(step.height_m or 0)
        first.state.x[at.TAKEOFF] = terrain.elevation(place) if given_m is None else given_m
        return Track(Estimator(first, self._setbacks), self._lowest_m)

    def _unmatchable(self, step: Step, tracks: Tracks) -> Refusal | None:
        state = tracks.belief.state
        if step.height_m is None:
            return Refusal.NO_HEIGHT if self.away else Refusal.TOO_LOW
        if (state.carrier @ turn(state.x[at.MOUNT]) @ self._mount @ self._middle_ray)[2] < _MIN_DESCENT:
            return Refusal.TOO_OBLIQUE
        height_m = state.above_ground_m if tracks.leader else max(state.above_ground_m, step.height_m)
        return Refusal.TOO_LOW if step.landed or height_m < self._lowest_m * self._zoom else step.refusal

    def _follow(self, tracks: Tracks, picture: Picture, step: Step) -> None:
        self._tried_s = step.stamp_s
        for track in tracks.all:
            outcome = self._follower.attempt(track, picture, step, tracks)
            if track is tracks.leader:
                self._reason = outcome if isinstance(outcome, Refusal) else None
        tracks.judge()

    def _estimate(self, t_s: float, tracks: Tracks, fault: Refusal | None) -> Estimate:
        track = tracks.trusted(2 * math.hypot(tracks.belief.sigma_m, self._reporter.map_error_m))
        turned = 0 if self.settings.gimbal else (track or tracks.belief).quarter_turns
        if turned >= MOUNT_VERDICT_MATCHES:
            return Estimate(t_s, Status.LOST, None, Refusal.WRONG_MOUNT)
        if track is None:
            if any(rival.support >= REPORTED and not tracks.clear(rival) for rival in tracks.rivals):
                reason: Refusal | None = Refusal.AMBIGUOUS
            else:
                reason = Refusal.DISAGREES if tracks.leader and not tracks.leader.suspect else self._reason
            return Estimate(t_s, Status.LOST, None, fault or reason or Refusal.CONFIRMING)
        confirmed, recent = track is tracks.leader, t_s - track.matched_s <= _FIX_S
        if not confirmed and (fault or not recent):
            return Estimate(t_s, Status.LOST, None, fault or Refusal.CONFIRMING)
        if not track.misses and recent:
            self._reason = None
        self.match = track.match if track.matched_s == t_s else None
        since_s = track.filter.step.t_s
        motion = track.filter.predict(t_s - since_s, self._imu.between(since_s, t_s) if self.inertial else None)
        position = self._reporter.position(track, motion, confirmed and not turned, bool(turned))
        return Estimate(t_s, Status.FIX if recent else Status.COAST, position, fault or self._reason)
