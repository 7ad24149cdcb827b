"""Decoders. Tokens say what is salient, and convolutions of the image say where its edges are."""

from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from popout.ops.net.settings import HEAD, PATCH


class Decoder(nn.Module):
    """One block, and two strides of the image. It draws the map at half its size."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(features, width)
        self.mix = Block(width, num_heads=width // HEAD, qkv_bias=True)
        self.norm = nn.LayerNorm(width)
        self.unfold = nn.Linear(width, 4 * 4 * 32)
        self.edges2 = _convolution(3, 16, stride=2)
        self.edges4 = _convolution(16, 32, stride=2)
        self.join4 = _convolution(32, 32)
        self.refine4 = _convolution(32, 32)
        self.narrow = nn.Conv2d(32, 16, 1)
        self.join2 = _convolution(16, 16)
        self.coarse = nn.Conv2d(32, 1, 1)
        self.detail = nn.Conv2d(16, 1, 1)

    def forward(self, pixels: Tensor, features: Tensor) -> Tensor:
        """Decode (N, H, W, 3) pixels and the trunk's features to (N, 1, H, W) logits."""
        tokens = self.norm(self.mix(self.project(features)))
        meaning = _spread(self.unfold(tokens), pixels.shape[1] // PATCH, 4)
        edges2 = self.edges2(pixels.permute(0, 3, 1, 2)).relu()
        stride4 = _refined(self.edges4(edges2) + meaning, self.join4, self.refine4)
        stride2 = functional.interpolate(self.narrow(stride4), scale_factor=2) + edges2
        detail = self.detail(self.join2(stride2.relu()).relu())
        return _enlarged(_enlarged(self.coarse(stride4), 2) + detail, 2)


class FineDecoder(nn.Module):
    """Several blocks, and three strides of the image. It draws every pixel of the map."""

    def __init__(self, features: int, width: int, depth: int) -> None:
        super().__init__()
        # A frozen trunk's features are cached, and so are the same in every epoch.
        self.forget = nn.Dropout1d(0.1)
        self.project = nn.Linear(features, width)
        self.neighbours = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.mix = nn.Sequential(
            *(Block(width, width // HEAD, qkv_bias=True, drop_path=0.05) for _ in range(depth))
        )
        self.norm = nn.LayerNorm(width)
        self.unfold8 = nn.Linear(width, 2 * 2 * 64)
        self.unfold4 = nn.Linear(width, 4 * 4 * 32)
        self.edges2 = _convolution(3, 16, stride=2)
        self.edges4 = _convolution(16, 32, stride=2)
        self.edges8 = _convolution(32, 64, stride=2)
        self.join8, self.refine8 = _convolution(64, 64), _convolution(64, 64)
        self.split8 = nn.Conv2d(64, 2 * 2 * 32, 1)
        self.join4, self.refine4 = _convolution(32, 32), _convolution(32, 32)
        self.split4 = nn.Conv2d(32, 2 * 2 * 16, 1)
        self.join2 = _convolution(16, 16)
        self.coarse = nn.Conv2d(32, 1, 1)
        self.detail = _convolution(16, 2 * 2)

    def forward(self, pixels: Tensor, features: Tensor) -> Tensor:
        """Decode (N, H, W, 3) pixels and the trunk's features to (N, 1, H, W) logits."""
        side = pixels.shape[1] // PATCH
        if self.training:
            features = features * self.forget(features[:, :1].mT * 0 + 1).mT
        tokens = self.project(features)
        tokens = tokens + self.neighbours(_spread(tokens, side, 1)).flatten(2).mT
        tokens = self.norm(self.mix(tokens))

        edges2 = self.edges2(pixels.permute(0, 3, 1, 2)).relu()
        edges4 = self.edges4(edges2)
        stride8 = self.edges8(edges4.relu()) + _spread(self.unfold8(tokens), side, 2)
        stride8 = _refined(stride8, self.join8, self.refine8)
        stride4 = _split(self.split8(stride8)) + edges4 + _spread(self.unfold4(tokens), side, 4)
        stride4 = _refined(stride4, self.join4, self.refine4)
        stride2 = self.join2((_split(self.split4(stride4)) + edges2).relu()).relu()
        return _enlarged(self.coarse(stride4), 4) + _split(self.detail(stride2))


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1)


def _refined(cells: Tensor, first: nn.Module, second: nn.Module) -> Tensor:
    cells = cells.relu()
    return functional.relu(second(first(cells).relu()) + cells)


def _spread(tokens: Tensor, side: int, cells: int) -> Tensor:
    """Share each token's channels out over `cells` x `cells` places, as (N, C, H, W)."""
    channels = tokens.shape[-1] // cells**2
    rows = tokens.reshape(-1, side, side, cells, cells * channels).transpose(2, 3)
    return rows.reshape(-1, cells * side, cells * side, channels).permute(0, 3, 1, 2)


def _split(cells: Tensor) -> Tensor:
    """Rearrange a map to twice the side, and a quarter of the channels."""
    return _spread(cells.permute(0, 2, 3, 1), cells.shape[2], 2)


def _enlarged(logits: Tensor, factor: int) -> Tensor:
    return functional.interpolate(logits.float(), scale_factor=factor, mode="bilinear")
