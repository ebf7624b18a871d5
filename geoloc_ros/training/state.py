"""All that a run needs to go on exactly where it was killed."""

import json
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from geoloc_ros.errors import InputError
from geoloc_ros.jobs import write_whole
from geoloc_ros.retrieval.spec import seal, unseal
from geoloc_ros.training import ranks
from geoloc_ros.training.data import Pairs
from geoloc_ros.training.recipe import Recipe

_FORMAT = "geoloc-run/1"
_MARK = "run.json"
State = dict[str, dict[str, Tensor]]


def claim(folder: Path, recipe: Recipe, pairs: Pairs, start: Path | None) -> None:
    """Mark `folder` as this run's. It must be empty, or hold the same run."""
    mark = {
        "format": _FORMAT,
        "recipe": recipe.model_dump(),
        "data": zlib.crc32(pairs.positions.tobytes() + pairs.origin.encode(errors="surrogateescape")),
        "start": start and zlib.crc32(start.read_bytes()),
    }
    path, content = folder / _MARK, json.dumps(mark, indent=1).encode()
    same = path.is_file() and path.read_bytes() == content
    if not same and folder.exists() and any(folder.iterdir()):
        held = "a run with another recipe, data or start" if path.is_file() else "other files"
        raise InputError(f"{folder} holds {held}. Give -o a new folder, or remove that one.")
    ranks.barrier()  # no rank may write before all have looked
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)


def optimiser_state(optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    moments = optimiser.state_dict()["state"]
    return {f"{number}.{name}": value for number, values in moments.items() for name, value in values.items()}


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    moments: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in tensors.items():
        number, name = key.split(".")
        moments[int(number)][name] = value
    optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(moments)})


def save_state(path: Path, state: State) -> None:
    tensors = {f"{part}/{name}": value for part, values in state.items() for name, value in values.items()}
    write_whole(
        path, seal({name: value.detach().cpu().numpy() for name, value in tensors.items()}, {"format": _FORMAT})
    )


def load_state(path: Path) -> State:
    state: State = defaultdict(dict)
    try:
        for key, value in unseal(path)[0].items():
            part, name = key.split("/")
            state[part][name] = torch.tensor(value)
    except ValueError:
        raise InputError(f"{path} is damaged. Remove it to train from the start.") from None
    return state
