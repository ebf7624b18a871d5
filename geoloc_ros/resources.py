"""Where the package's own files and the user's default map are."""

import os
from pathlib import Path


def resource(*parts: str) -> Path:
    """A path under `config/` or `models/`, in a checkout, a wheel or a colcon install."""
    package = Path(__file__).resolve().parent
    roots = [package.parent, *(prefix / "share" / "geoloc_ros" for prefix in package.parents)]
    return next(root for root in roots if (root / "package.xml").is_file()).joinpath(*parts)


def data_home() -> Path:
    """The folder for what users keep between runs."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "geoloc_ros"


def default_map() -> Path:
    """Where `map build` writes, and `replay` and the launch file look, unless told otherwise."""
    return data_home() / "map"
