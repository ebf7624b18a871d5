"""What the localizer and the bridge share: a lifecycle, diagnostics, and status text for the ground station."""

import math
import time
from collections.abc import Callable
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from mavros_msgs.msg import ExtendedState, StatusText
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.qos import QoSProfile, ReliabilityPolicy

from geoloc_ros.autopilot.causes import Cause, Finding, Level
from geoloc_ros.sensors.watch import Watch

_REPORT_S = 0.5
_LATE_S = 2 * _REPORT_S
_SHOWN_S = 2.0
_STEADY_S = 1.0  # a state is announced once it has lasted this long, which also spares the radio link
_SEVERITY = {Level.OK: StatusText.INFO, Level.WARN: StatusText.WARNING, Level.ERROR: StatusText.ERROR}
_STATUS_TEXT_LENGTH = 49  # MAVROS cuts it there


def any_publisher(depth: int) -> QoSProfile:
    """Matches every publisher. Being volatile, it is never handed an old "on the ground" that MAVROS has latched."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


class ManagedNode(LifecycleNode):
    """It configures and activates itself, so a respawned one needs no manager."""

    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self._undo: list[Callable[[], Any]] = []
        self._failure: Exception | None = None
        self._reports = Watch(self.now_s)
        self._reported_s, self._reported_wall_s = math.nan, time.monotonic()
        self._stalled = False
        self._state = self._announced = ""
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._status_text = self.create_publisher(StatusText, "mavros/statustext/send", 10)

    def load(self) -> None:
        """The slow part of starting, on `configure`."""

    def connect(self) -> None:
        """Subscribe and start timers, on `activate`."""
        raise NotImplementedError

    def diagnose(self) -> tuple[list[Finding], dict[str, str]]:
        """What is wrong, likeliest root cause first, and some figures."""
        raise NotImplementedError

    def spin(self) -> None:
        try:
            for transition in (self.trigger_configure, self.trigger_activate):
                transition()
                if self._failure:
                    raise self._failure
            rclpy.spin(self)
        finally:
            self._disconnect()

    def now_s(self) -> float:
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def until_deactivated(self, undo: Callable[[], Any]) -> None:
        self._undo.append(undo)

    def listen(
        self, kind: type, topic: str, callback: Callable[[Any], Any], qos: QoSProfile | int | None = None
    ) -> None:
        subscription = self.create_subscription(kind, topic, callback, qos or any_publisher(1))
        self.until_deactivated(lambda: self.destroy_subscription(subscription))

    def listen_landed(self, callback: Callable[[bool], None]) -> None:
        def hear(message: ExtendedState) -> None:
            if message.landed_state != ExtendedState.LANDED_STATE_UNDEFINED:
                callback(message.landed_state == ExtendedState.LANDED_STATE_ON_GROUND)

        self.listen(ExtendedState, "mavros/extended_state", hear)

    def every(self, period_s: float, callback: Callable[[], None], clock: Clock | None = None) -> None:
        timer = self.create_timer(period_s, callback, clock=clock)
        self.until_deactivated(lambda: self.destroy_timer(timer))

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self.load)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._activate)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._disconnect)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._disconnect)

    def _attempt(self, action: Callable[[], None]) -> TransitionCallbackReturn:
        started, self._failure = bool(self._announced), None
        try:
            action()
        except Exception as error:  # rclpy would swallow it
            self._failure = error
            self._disconnect()
            if started:
                self.get_logger().error(str(error))
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _activate(self) -> None:
        self.connect()
        self._reported_s, self._reported_wall_s = math.nan, time.monotonic()
        self.every(_REPORT_S, self._report)
        if self.get_parameter("use_sim_time").value:
            self.every(_LATE_S, self._check_clock, Clock(clock_type=ClockType.STEADY_TIME))

    def _disconnect(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _check_clock(self) -> None:
        if time.monotonic() - self._reported_wall_s > 5 * _LATE_S:  # a slow simulation still reports by then
            self._publish([Cause.CLOCK_STOPPED.found(), *self.diagnose()[0]], {})
            self.get_logger().error(Cause.CLOCK_STOPPED.found().text, throttle_duration_sec=30)

    def _report(self) -> None:
        now_s, wall_s = self.now_s(), time.monotonic()
        # Late by both clocks, as a clock that jumps and a slow simulation are each late by one.
        # A node that wakes may report once before it reads /clock, so the wall's lateness counts for two reports.
        stalled = wall_s - self._reported_wall_s > _LATE_S
        if now_s - self._reported_s > _LATE_S and (stalled or self._stalled):
            self._reports.mark(Cause.OVERLOADED)
        self._stalled = stalled
        if now_s < self._reported_s:
            self._reports.mark(Cause.CLOCK_RESET)
        self._reported_s, self._reported_wall_s = now_s, wall_s
        findings, figures = self.diagnose()
        findings += [
            cause.found() for cause in (Cause.CLOCK_RESET, Cause.OVERLOADED) if self._reports.age(cause) <= _SHOWN_S
        ]
        self._announce(self._publish(findings, figures), figures["status"])

    def _publish(self, findings: list[Finding], figures: dict[str, str]) -> Finding:
        worst = max(findings, key=lambda finding: finding.level, default=Finding(Level.OK, "ok", ""))
        values = [*((finding.name, finding.text) for finding in findings), *figures.items()]
        report = DiagnosticArray()
        report.header.stamp = self.get_clock().now().to_msg()
        report.status = [
            DiagnosticStatus(
                level=bytes([worst.level]),
                name=f"geoloc: {self.get_name()}",
                hardware_id=self.get_fully_qualified_name(),
                message=f"{worst.name}: {worst.text}" if findings else worst.name,
                values=[KeyValue(key=key, value=value) for key, value in values],
            )
        ]
        self._diagnostics.publish(report)
        return worst

    def _announce(self, worst: Finding, status: str) -> None:
        state = f"{status}, {worst.name}" if worst.level else status
        if state != self._state:
            self._state = state
            self._reports.lasted("state", False)
        if self._reports.lasted("state") >= _STEADY_S - _REPORT_S / 2 and state != self._announced:
            self._announced = state
            text = f"geoloc: {state}"[:_STATUS_TEXT_LENGTH]
            self._status_text.publish(StatusText(severity=_SEVERITY[worst.level], text=text))
            if worst.level:
                self.get_logger().warning(f"{state}: {worst.text}")
            else:
                self.get_logger().info(state)
