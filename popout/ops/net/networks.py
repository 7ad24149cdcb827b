"""Settings become a network that maps whole images to saliency."""

from popout.ops.net.refinenet import RefineNet
from popout.ops.net.settings import AnyArchitecture, Architecture
from popout.ops.net.transformer import SaliencyNet

Network = SaliencyNet | RefineNet


def build(architecture: AnyArchitecture, pretrained: bool = False) -> Network:
    if isinstance(architecture, Architecture):
        return SaliencyNet(architecture, pretrained)
    return RefineNet(architecture, pretrained)
