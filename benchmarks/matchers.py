"""One map match near a prediction, against keypoint matchers: `python -m benchmarks.matchers`.

Every method gets the same real frame, the same prior and cached map features, on one thread. The peers are handed the
view already rectified by that prior; ours rectifies it again for each level, inside its own time.
"""

import math
import time
from collections import defaultdict

import numpy as np
import torch

from benchmarks import peers, places
from benchmarks.table import hardware, one_thread, show
from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import Picture, Pose, footprint, rectify
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.registration.search import SEARCH_CELLS, TRACK_CELLS, Matcher

OURS = "geoloc_ros"
# How far off the prior is, and within what a frame counts as placed, which the prior alone never is; then the levels
# that flight matches at with such a doubt. The truth is a consumer GPS's, so a tighter limit would measure that.
PRIORS = {"tracking": (8.0, 5.0, [TRACK_CELLS]), "unsure": (14.0, 8.0, [SEARCH_CELLS, TRACK_CELLS])}
_MARGIN_M = 6.0  # of map that the peers get beyond the prior's error
_MAP_OFFSET_M = (-5, -2)  # from GPS, as the data's notes have it; and so are the unlogged tilts
_TILT_DEG = {"town-a": 9, "town-b/frames/066.jpg": 8}


def _cases(area, prior_m: float):
    """Each frame, its prior, the ray of the view's middle, and where that truly lies on the map."""
    rng = np.random.default_rng(0)
    for name in ("town-a", "town-b"):
        flight = places.flight(name)
        for file, frame in flight.frames():
            attitude = rotation(frame.yaw_deg, _TILT_DEG.get(name) or _TILT_DEG.get(f"{name}/{file}", 0), 0)
            truth = np.add(area.frame.to_local(*flight.truth[file]), _MAP_OFFSET_M)
            bearing = rng.uniform(0, math.tau)
            prior = Pose(
                np.array([*truth + prior_m * np.array([math.cos(bearing), math.sin(bearing)]), -frame.height_m]),
                attitude,
            )
            yield frame.image, flight.camera, prior, _middle(prior) - prior.position[:2] + truth


def _middle(pose: Pose) -> np.ndarray:
    return FLAT.intersect(pose.position, pose.ned_from_body[None, :, 2])[0, :2]


def compare(prior_m: float, placed_m: float, most_cells: list[int]) -> dict[str, tuple[int, int, float]]:
    """For each method: frames placed, frames tried, and the median milliseconds."""
    one_thread()
    torch.set_num_threads(1)
    area = places.area("town")
    matcher, xfeat = Matcher(area), peers.XFeat()
    methods = {
        "SIFT": (peers.Sift(), 0.5),
        "XFeat": (xfeat, 0.5),
        "XFeat at 1 m a pixel": (xfeat, 1.0),
        "ALIKED + LightGlue": (peers.AlikedLightGlue(), 0.5),
    }
    errors, times = defaultdict(list), defaultdict(list)

    def record(name, find, truth, repeats):
        for _ in range(repeats):  # the last is timed, with code and features as warm as in flight
            began = time.thread_time()
            found = find()
            spent = time.thread_time() - began
        times[name].append(spent * 1000)
        errors[name].append(math.inf if found is None else math.dist(found, truth))

    for image, camera, prior, truth in _cases(area, prior_m):
        height_m, picture = prior.height_m(FLAT), Picture(image, camera)
        levels = [matcher.level(picture, prior.ned_from_body, height_m, cells) for cells in most_cells]

        def ours(picture=picture, prior=prior, levels=levels):
            match = matcher.refine(picture, prior, levels, 0.1)
            return match and _middle(match.pose)

        record(OURS, ours, truth, 3)
        outline = prior.position[:2] + footprint(camera, prior.ned_from_body) * height_m
        low, high = outline.min(0), outline.max(0)
        for name, (peer, gsd_m) in methods.items():
            grid = Grid.around(*(low + high) / 2, gsd_m, *(np.round((high - low) / gsd_m / 32) * 32).astype(int))
            margin = round((prior_m + _MARGIN_M) / gsd_m)
            window = grid.window(-margin, -margin, grid.rows + 2 * margin, grid.columns + 2 * margin)
            view, mask = rectify(picture, prior, FLAT, grid, colour=True)
            view, pixel = view * mask[..., None], grid.to_pixels(_middle(prior))
            with torch.inference_mode():
                ground = peer.describe(np.ascontiguousarray(area.read(window)[0]))

                def theirs(peer=peer, view=view, ground=ground, pixel=pixel, window=window):
                    found = peers.place(peer, view, ground, pixel)
                    return None if found is None else window.to_ground(found)

                record(name, theirs, truth, 1 if "LightGlue" in name else 3)
    return {
        name: (sum(e <= placed_m for e in errors[name]), len(errors[name]), np.median(times[name])) for name in errors
    }


if __name__ == "__main__":
    print(hardware())
    for case, prior in PRIORS.items():
        results = compare(*prior)
        show(
            (f"{case.title()}: a prior {prior[0]:.0f} m off", f"Within {prior[1]:.0f} m", "ms", "Times ours"),
            [
                (name, f"{n} of {of}", f"{ms:.1f}", f"{ms / results[OURS][2]:.1f}")
                for name, (n, of, ms) in results.items()
            ],
        )
