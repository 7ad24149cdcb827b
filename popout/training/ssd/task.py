"""The stages that make the shape network: its trunk, its start, the fit and the export."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch

from popout.models.config import GRAPH, HEAD
from popout.ops.arrays import Array
from popout.ops.image import working_copy
from popout.ops.net.export import export_graph
from popout.ops.net.settings import TrainConfig
from popout.ops.net.trainable import TrainableModule
from popout.ops.ssd.embeddings import BackboneTrunk
from popout.ops.ssd.network import DictionaryNet, build, cluster_shapes, head_to_onnx
from popout.ops.ssd.settings import WORKING_SIDE, ShapeArchitecture
from popout.ops.ssd.shapes import crops
from popout.storage.location import Location
from popout.storage.tables import column_array, read_table
from popout.training import weights
from popout.training.loop import Batch
from popout.training.samples import decode_scene, read_shard
from popout.training.stages import Stage
from popout.training.trainer import Trainer

_CLUSTERED_SHAPES = 20_000


def export_backbone(folder: Location, backbone: str, size: int) -> None:
    trunk = weights.download(lambda: BackboneTrunk(backbone, size, pretrained=True), backbone)
    image = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    (folder / GRAPH).write(export_graph(trunk, {"image": image}, "tokens"))


def store_start(
    folder: Location, architecture: ShapeArchitecture, channels: int, seed: int
) -> None:
    """Store the weights that training starts from, so that no worker has to download any."""
    torch.manual_seed(seed)
    network = weights.download(
        lambda: build(architecture, channels, pretrained=True), architecture.backbone
    )
    weights.store_weights(folder, network)


@dataclass(frozen=True)
class ShapeTask:
    """A sample is an image with all its patches, which share its trunk's pass."""

    samples: Stage
    patches: Stage
    tokens: Stage | None
    tokens_shape: tuple[int, int]
    start: Stage
    architecture: ShapeArchitecture
    schedule: TrainConfig

    @property
    def shards(self) -> tuple[list[str], int]:
        training = self.samples.result["training"]
        return training["files"], training["samples"]

    def network(self) -> TrainableModule:
        network = weights.with_stored_weights(
            build(self.architecture, self.tokens_shape[1]), self.start
        )
        if isinstance(network, DictionaryNet):
            network.words.copy_(torch.tensor(self._dictionary()))
        return network

    def _dictionary(self) -> Array:
        shapes: list[Array] = []
        for file in self.samples.result["training"]["files"]:
            if len(shapes) < _CLUSTERED_SHAPES and (rows := read_table(self.patches.folder / file)):
                shapes += list(np.concatenate(self._shapes(rows)))
        rng = np.random.default_rng(self.schedule.seed)
        return cluster_shapes(np.array(shapes), self.architecture.words, rng)

    def read(self, file: str) -> pa.Table:
        table = read_table(self.patches.folder / file)
        images = (
            read_table(self.tokens.folder / file)
            if self.tokens
            else read_shard(self.samples.folder / file)
        )
        return pa.table([*table.columns, *images.columns], table.column_names + images.column_names)

    def batch(self, rows: pa.Table, rng: np.random.Generator) -> Batch:
        return self._batch(rows, self.schedule.empty_scenes)

    def _batch(self, rows: pa.Table, empty_scenes: float) -> Batch:
        shape, boxes = self.architecture, column_array(rows["boxes"], np.float32, -1, 4)
        if self.tokens:
            tokens = column_array(rows["tokens"], np.float16, *self.tokens_shape)
            return (tokens,) if shape.output == "fcn" else (tokens, boxes), self._shapes(rows)
        images = (
            working_copy(decode_scene(row, empty_scenes)[0], WORKING_SIDE)
            for row in rows.to_pylist()
        )
        cut = [
            crops(pixels, own, shape.magnifications, shape.size)
            for pixels, own in zip(images, boxes, strict=True)
        ]
        return (np.stack(cut),), self._shapes(rows)

    def _shapes(self, rows: pa.Table) -> Array:
        return column_array(
            rows["shapes"], np.uint8, -1, self.architecture.side, self.architecture.side
        )

    def validate(self, trainer: Trainer) -> tuple[dict[str, float], str]:
        errors = []
        for rows in map(self.read, self.samples.result["validation"]["files"]):
            for start in range(0, len(rows), self.schedule.batch):
                inputs, shapes = self._batch(rows.slice(start, self.schedule.batch), 0)
                errors += list(
                    np.abs(trainer.predict(*inputs) / 255 - shapes / 255).mean((1, 2, 3))
                )
        return {"patch_mae": float(np.mean(errors))}, f"validation patch MAE {np.mean(errors):.4f}"


def export(folder: Location, task: ShapeTask, fitted: Stage) -> None:
    network = build(task.architecture, task.tokens_shape[1])
    network.load_state_dict(weights.fitted_weights(fitted))
    (folder / HEAD).write(head_to_onnx(network, task.architecture, task.tokens_shape))
