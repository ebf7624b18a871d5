"""Subscriptions to fast topics, which are read in bulk."""

from collections.abc import Callable, Iterator
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.subscription import Subscription

from geoloc_ros.nodes.managed import ManagedNode, any_publisher

_TALLY_DEPTH = 200  # a second of the fastest stream


def _waiting(subscription: Subscription, raw: bool) -> Iterator[Any]:
    with subscription.handle:
        for _ in range(subscription.qos_profile.depth):
            if (taken := subscription.handle.take_message(subscription.msg_type, raw)) is None:
                return
            yield taken[0]


class Backlog:
    """A subscription that is emptied at each turn.

    The executor takes one message from each topic in a round. When every round holds an image, a fast topic would
    fall behind however deep its queue.
    """

    def __init__(self, node: ManagedNode, kind: type, topic: str, hear: Callable[[Any], None], depth: int) -> None:
        self._hear = hear
        self._subscription = node.create_subscription(kind, topic, self._hear_first, any_publisher(depth))
        node.until_deactivated(lambda: node.destroy_subscription(self._subscription))

    def _hear_first(self, message: Any) -> None:
        self._hear(message)
        self.drain()

    def drain(self) -> None:
        for message in _waiting(self._subscription, raw=False):
            self._hear(message)


class _NeverCalled(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Tally:
    """Counts a topic's messages. They neither wake the executor nor are decoded, which is nearly all of their cost."""

    def __init__(self, node: ManagedNode, kind: type, topic: str) -> None:
        self._node, self._group = node, _NeverCalled()
        self._subscription = node.create_subscription(
            kind, topic, lambda _: None, any_publisher(_TALLY_DEPTH), callback_group=self._group
        )
        node.until_deactivated(lambda: node.destroy_subscription(self._subscription))

    def take(self) -> int:
        """How many have come since the last call."""
        return sum(1 for _ in _waiting(self._subscription, raw=True))

    @property
    def heard_by_others(self) -> bool:
        return bool(self._node.count_subscribers(self._subscription.topic_name) > 1)
