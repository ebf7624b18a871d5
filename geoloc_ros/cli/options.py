"""Options that several commands share. They are made from the models that they fill, so each is described once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic import BaseModel, ValidationError

from geoloc_ros.errors import InputError
from geoloc_ros.flights.options import parse_place as parse_place

FlightArgument = Annotated[
    Path, typer.Argument(metavar="FLIGHT", help="A flight folder, a ROS bag, a folder of photos, or a video.")
]
MapOption = Annotated[
    Path | None, typer.Option("--map", metavar="MAP", help="Default: the map that geoloc map build made without -o.")
]


def with_models(command: Callable[..., None]) -> Callable[..., None]:
    """Show each field of the command's pydantic parameters as an option, and hand the command the filled models."""
    parameters = inspect.signature(command).parameters
    models = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if type(parameter.annotation) is type(BaseModel)
    }

    @functools.wraps(command)
    def filled(**values: Any) -> None:
        command(**{name: _fill(models[name], values) if name in models else values[name] for name in parameters})

    keyword = inspect.Parameter.KEYWORD_ONLY
    shown = {name: parameter.replace(kind=keyword) for name, parameter in parameters.items() if name not in models}
    for name, model in models.items():
        for field, info in model.model_fields.items():  # a field that two models share is one option
            option = typer.Option(_flag(field), help=info.description, rich_help_panel=name.capitalize())
            annotation: Any = Annotated[_plain(info.annotation), option]
            shown.setdefault(field, inspect.Parameter(field, keyword, default=info.default, annotation=annotation))
    filled.__signature__ = inspect.Signature(list(shown.values()))  # type: ignore[attr-defined]
    filled.__annotations__ = {name: parameter.annotation for name, parameter in shown.items()}
    return filled


def _plain(annotation: Any) -> Any:
    """Without the limits on a tuple's items, which Typer cannot read on Python 3.10. The model checks them."""
    if get_origin(annotation) is not tuple:
        return annotation
    return GenericAlias(tuple, tuple(getattr(item, "__origin__", item) for item in get_args(annotation)))


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def _fill(model: type[BaseModel], values: dict[str, Any]) -> BaseModel:
    try:
        return model(**{field: values[field] for field in model.model_fields if values[field] is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            " ".join([*(f"{_flag(str(name))}:" for name in fault["loc"][:1]), f"{fault['msg']}."])
        ) from None
