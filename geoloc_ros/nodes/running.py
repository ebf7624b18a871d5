"""A node's process, and its parameters as a pydantic model."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import rclpy
from pydantic import BaseModel, ValidationError
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

from geoloc_ros.errors import InputError

Model = TypeVar("Model", bound=BaseModel)
_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides")


def run(body: Callable[[], None]) -> None:
    """What the user can mend ends the process with one line and EX_CONFIG, after which the launch file gives up."""
    rclpy.init()
    try:
        body()
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(os.EX_CONFIG)
    except Exception:
        if rclpy.ok():  # otherwise a signal shut ROS down in the middle of a callback
            raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # launch repeats the terminal's
        with suppress(RuntimeError):  # rclpy's signal thread may shut down between this call's check and its act
            rclpy.try_shutdown()


def checked(model: type[Model], values: dict[str, Any]) -> Model:
    """An empty string is no value, as a launch argument cannot be left out any other way."""
    try:
        settings = model.model_validate({name: value for name, value in values.items() if value not in ("", None)})
    except ValidationError as error:
        faults = (
            f"there is no parameter {fault['loc'][0]}"
            if fault["type"] == "extra_forbidden"
            else f"parameter {fault['loc'][0]}: {fault['msg'].lower()}"
            for fault in error.errors()
        )
        raise InputError(f"{'; '.join(faults)}. See docs/topics.md.") from None
    return settings.model_copy(update={name: value.expanduser() for name, value in settings if isinstance(value, Path)})


def declare(node: Node, model: type[Model], writable: tuple[str, ...] = ()) -> Model:
    """Declare the model's fields, on a node made with `automatically_declare_parameters_from_overrides`.

    That shows every name that the user gave, so that a misspelt one is an error and not a silent default.
    """
    given = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
    given = {name: value for name, value in given.items() if not name.startswith(_OF_ROS)}
    settings = checked(model, given)
    for name, field in model.model_fields.items():
        # Typed dynamically, so that 45 will do for 45.0 and None is a value.
        descriptor = ParameterDescriptor(
            description=field.description, read_only=name not in writable, dynamic_typing=True
        )
        limits = [getattr(limit, side) for limit in field.metadata for side in ("ge", "le") if hasattr(limit, side)]
        if len(limits) == 2 and field.annotation is int:
            descriptor.integer_range = [IntegerRange(from_value=limits[0], to_value=limits[1])]
        elif len(limits) == 2:
            descriptor.floating_point_range = [FloatingPointRange(from_value=limits[0] * 1.0, to_value=limits[1] * 1.0)]
        if name in given:
            node.undeclare_parameter(name)
        value = given.get(name, settings.model_dump(mode="json")[name])
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return settings
