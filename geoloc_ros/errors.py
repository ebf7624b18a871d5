"""What can go wrong, by name."""

from enum import Enum


class InputError(Exception):
    """A fault in what the user gave us. The message is one line that says what to do."""


class Refusal(str, Enum):
    """Why a frame gave no map match. The value reaches diagnostics, `fixes.csv` and the report."""

    NO_IMAGE = "no_image"
    UNREADABLE_FRAME = "unreadable_frame"
    WRONG_SIZE = "wrong_size"
    BAD_STAMP = "bad_stamp"
    NO_HEIGHT = "no_height"
    BLANK_FRAME = "blank_frame"
    BLURRED_FRAME = "blurred_frame"
    FROZEN_FRAME = "frozen_frame"
    TOO_LOW = "too_low"
    TOO_OBLIQUE = "too_oblique"
    OFF_MAP = "off_map"
    NO_MATCH = "no_match"
    AMBIGUOUS = "ambiguous"
    DISAGREES = "disagrees"
    CONFIRMING = "confirming"
    WRONG_MOUNT = "wrong_mount"

    @property
    def advice(self) -> str:
        """One line for the user: what happened, and what to do."""
        return _ADVICE[self]


_ADVICE = {
    Refusal.NO_IMAGE: "No image came for this instant, so only inertia can carry the position. Check the camera.",
    Refusal.UNREADABLE_FRAME: "The image could not be decoded. Check the file or the camera driver's encoding.",
    Refusal.WRONG_SIZE: "The image's size differs from the calibration's. Calibrate the camera at the size it records.",
    Refusal.BAD_STAMP: "The frame's time is not later than the last one's. Check the camera's clock.",
    Refusal.NO_HEIGHT: "No height above take-off is known. Supply the barometric height.",
    Refusal.BLANK_FRAME: "The image is black, white or featureless. Check the lens cap and the exposure.",
    Refusal.BLURRED_FRAME: "The image is too blurred to match. Shorten the exposure, and check the focus.",
    Refusal.FROZEN_FRAME: "The camera repeats one image. Check its cable and driver.",
    Refusal.TOO_LOW: "The view covers too little of the map. Climb, or build the map for a lower --height.",
    Refusal.TOO_OBLIQUE: "The camera sees too little ground. Point it within 50 degrees of straight down.",
    Refusal.OFF_MAP: "The view lies outside the map. Build a map that covers the route with a margin.",
    Refusal.NO_MATCH: "Nothing on the map agrees with the view. Check that it is the right map, and recent.",
    Refusal.AMBIGUOUS: "Several places look like the view. Fly on, or higher, until something distinct is seen.",
    Refusal.DISAGREES: "The match contradicts the track, so it was set aside. If this lasts, run geoloc calibrate.",
    Refusal.CONFIRMING: "A match was found and is waiting for later ones to agree with it.",
    Refusal.WRONG_MOUNT: "The camera's heading stays 90 or 180 degrees from the compass. Correct mount_yaw_deg.",
}
