"""The real localizer node, into which signals put the faults that no topic can."""

import signal

from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.nodes.localizer import LocalizerNode
from geoloc_ros.nodes.running import run


def fail_on_the_gpu(*_):
    raise RuntimeError("CUDA error: an illegal memory access was encountered")


def fail_once(step):
    def failing(*_):
        Localizer.step = step
        raise FloatingPointError("injected")

    return failing


def main():
    node = LocalizerNode()
    signal.signal(signal.SIGUSR1, lambda *_: setattr(node.area.retriever.runtime, "gpu", fail_on_the_gpu))
    signal.signal(signal.SIGUSR2, lambda *_: setattr(Localizer, "step", fail_once(Localizer.step)))
    node.spin()


run(main)
