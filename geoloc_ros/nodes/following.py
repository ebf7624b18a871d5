"""A subscription whose QoS follows its publishers'."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


class Following:
    """Best effort would match any publisher, but loses every other large image with Fast DDS's default buffers, and
    a volatile subscription misses a calibration that was latched once. Its queue holds the newest message only."""

    def __init__(self, node: Node, kind: type, topic: str, callback: Callable[[Any], None]) -> None:
        self._node = node
        self._subscribe = lambda qos: node.create_subscription(kind, topic, callback, qos)
        self._policies = ReliabilityPolicy.BEST_EFFORT, DurabilityPolicy.VOLATILE
        self._subscription = self._subscribe(self._qos())

    def follow(self) -> bool:
        """Call it now and then. True if a publisher could not be heard until now."""
        offered = [info.qos_profile for info in self._node.get_publishers_info_by_topic(self._subscription.topic_name)]
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offered)
        latched = reliable and all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offered)
        before, wanted = (
            self._policies,
            (
                ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
            ),
        )
        if not offered or wanted == before:
            return False
        self.close()
        self._policies = wanted
        self._subscription = self._subscribe(self._qos())
        return before[0] == ReliabilityPolicy.RELIABLE and not latched

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def _qos(self) -> QoSProfile:
        return QoSProfile(depth=1, reliability=self._policies[0], durability=self._policies[1])
