"""A recipe says all that a run does, apart from which data it reads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from geoloc_ros.errors import InputError
from geoloc_ros.resources import resource
from geoloc_ros.retrieval.spec import EncoderSpec, read_checkpoint

_MAX_BYTES = 65536
_MAX_BASES = 8


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Loss(_Section):
    name: Literal["symmetric_dcl", "dcl", "infonce", "triplet", "soft_triplet", "advanced_triplet", "piecewise_triplet"]
    temperature: float = Field(0.07, ge=0.01)  # τ at the start; it is learned
    attraction: float = Field(1.0, gt=0)  # DCL's λ
    gamma: float = Field(0.5, ge=0)  # the weight of Symmetric DCL's satellite → drone term
    distance: Literal["euclidean", "cosine"] = "euclidean"
    alpha: float = Field(20.0, gt=0)
    beta: float = Field(0.01, ge=0)
    margin: float = Field(0.8, ge=0)  # the plain triplet's margin, and the piecewise one's M


class Augment(_Section):
    paired_turns: bool = False  # quarter turns and flips, in step on both views
    satellite_turns: bool = False  # any turn, flips and pad-crops, of the satellite view alone
    dropout: float = Field(0, ge=0, le=1)  # the chance of grid or coarse dropout
    jitter: float = Field(0, ge=0, lt=1)  # of brightness, contrast, saturation and hue
    seasons: bool = False  # other vegetation, light, weather and cameras
    colour_target: float = Field(0, ge=0, le=1)  # how far the target of colour transfer varies, as maps' do


class Views(_Section):
    """Only for views that are rendered from imagery."""

    height_m: float = Field(100, gt=0)
    pairs: int = Field(2000, ge=8, le=1_000_000)
    held_out: int = Field(400, ge=2, le=100_000)
    heading_sigma_deg: float = Field(3, ge=0)
    scale_sigma: float = Field(0.06, ge=0, le=0.5)


class Schedule(_Section):
    epochs: int = Field(ge=1)
    batch: int = Field(ge=2)  # over all ranks
    learning_rate: float = Field(gt=0)
    weight_decay: float = Field(5e-4, ge=0)
    warm_up: float = Field(0.025, ge=0, lt=1)  # as a share of all steps
    cosine: bool = True
    look_alikes: int = Field(0, ge=0)  # mined for each pair that is drawn at random
    mixed_precision: bool = True
    seed: int = Field(0, ge=0, lt=2**32)


class Recipe(_Section):
    encoder: EncoderSpec
    loss: Loss
    augment: Augment = Augment()
    views: Views = Views()
    schedule: Schedule

    @model_validator(mode="after")
    def _consistent(self) -> "Recipe":
        if not self.encoder.normalise and (self.loss.distance == "cosine" or "triplet" not in self.loss.name):
            raise ValueError("encoder.normalise can be false only with a Euclidean triplet loss")
        return self


def recipe_folder() -> Path:
    return resource("config", "recipes")


def recipe_names() -> list[str]:
    return sorted(path.stem for path in recipe_folder().glob("*.yaml"))


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _check_keys(node: yaml.Node | None, source: object) -> None:
    """PyYAML keeps the last of two sections with one name, and drops the first in silence."""
    seen = []
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if key.value in seen:
            raise InputError(f"{source} gives {key.value} twice. Join the two.")
        seen.append(key.value)
        _check_keys(value, source)


def _parse(text: bytes | str, source: object) -> Any:
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise InputError(f"{source} uses a YAML alias. Write the value out, or use base:.")
        _check_keys(yaml.compose(text, yaml.SafeLoader), source)
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def _fields(name: str, beside: Path, depth: int = 0) -> Any:
    path = recipe_folder() / f"{name}.yaml" if name in recipe_names() else beside / name
    if not path.is_file():
        raise InputError(f"There is no recipe {path}. Give a YAML file, or one of: {', '.join(recipe_names())}.")
    if depth > _MAX_BASES:
        raise InputError(f"{path} is its own base. Name another recipe in base:.")
    fields = _parse(path.read_bytes(), path) if path.stat().st_size <= _MAX_BYTES else None
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a recipe. Start from a copy of one in {recipe_folder()}.")
    base = fields.pop("base", None)
    return fields if base is None else _merged(_fields(str(base), path.parent, depth + 1), fields)


def load_recipe(name: str, overrides: Sequence[str] = (), defaults: dict[str, Any] | None = None) -> Recipe:
    """A shipped recipe by name, or a file, over `defaults`. Each override is `section.field=value`."""
    fields = _merged(defaults or {}, _fields(name, Path()))
    for override in overrides:
        key, equals, text = override.partition("=")
        section, dot, field = key.strip().partition(".")
        if not (equals and dot):
            raise InputError(f"Cannot read --set {override}. Write it as section.field=value, like schedule.epochs=5.")
        fields = _merged(fields, {section: {field: _parse(text, f"--set {override}")}})
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc'])) or 'its fields'}: "
            + ("no such field" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, "))
            for fault in error.errors()
        ]
        raise InputError(f"Recipe {name}: {'; '.join(faults)}. docs/training.md lists the fields.") from None


def check_start(start: Path, spec: EncoderSpec) -> None:
    """A run can go on from a checkpoint of the same model. It may thaw a frozen backbone, but not the reverse."""
    theirs, ours = read_checkpoint(start).spec.model_dump(), spec.model_dump()
    free = {"pretrained"} if spec.frozen else {"pretrained", "frozen"}
    changes = [f"encoder.{name}={theirs[name]}" for name in ours if name not in free and ours[name] != theirs[name]]
    if changes:
        raise InputError(f"{start} is of another model, with {', '.join(changes)}. Set the recipe to that.")


def adapting_recipe(start: Path, deep: bool, overrides: Sequence[str]) -> Recipe:
    """To tune the checkpoint `start`. One whose backbone was trained has no separate head, so it is tuned whole."""
    spec, carried, _ = read_checkpoint(start)
    defaults = {"encoder": spec.model_dump(), "loss": carried.get("loss", {"name": "symmetric_dcl"})}
    recipe = load_recipe("adapt" if spec.frozen and not deep else "adapt-deep", overrides, defaults)
    check_start(start, recipe.encoder)
    return recipe
