"""A network as it is exported, or run on a GPU."""

from torch import Tensor, nn

from popout.ops.net.heads import Heads, to_bytes
from popout.ops.net.networks import Network
from popout.ops.net.transformer import SaliencyNet


class Deployed(nn.Module):
    """Images in. Out come their maps as bytes, and then the outputs of any heads."""

    def __init__(self, network: Network, heads: Heads | None = None) -> None:
        super().__init__()
        self.network, self.heads = network, heads

    def forward(self, image: Tensor) -> list[Tensor]:
        if self.heads is None:
            return [to_bytes(self.network(image))]
        assert isinstance(self.network, SaliencyNet)
        logits, tokens = self.network.with_tokens(image)
        return [to_bytes(logits), *self.heads(logits, tokens)]
