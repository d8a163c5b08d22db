"""What a training run does. The defaults are the FRW paper's, where it gives them."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """Everything that decides the weights. A run resumes only under the same recipe."""

    arch: str | None = None  # by default that of the weights it starts from, or else FRW
    # The paper's table of epochs and batch size is lost, so these six are our choices.
    epochs: int = 200
    batch: int = 16
    imgsz: int = 640
    crop: int = 320  # the side of most training pictures
    full_size_share: float = 0.12  # of the pictures in the other epochs; large plumes need them
    finish_share: float = 0.06  # of the epochs, at the end, which are wholly at full size
    freeze: int = 0  # of the backbone's five stages, those that keep the weights they start with
    box_loss: str = "wiou"
    optimizer: str = "adamw"
    learning_rate: float = 0.002
    weight_decay: float = 0.0005
    mosaic: float = 0.4
    mixup: float = 0.3
    copy_paste: float = 0.3
    decoys: float = 0.0  # the chance of painted roofs and cars, as hard negatives
    distant: float = 0.0  # the chance of small fires, set into a picture with no object
    empty_weight: float = 1.0  # of the class loss, in pictures with no object
    rendered: int = 0  # synthetic forest pictures added to the training split
    seed: int = 0

    def side_at(self, epoch: int) -> int:
        """The side of most training pictures in this epoch, counted from 0."""
        full_size_from = self.epochs - round(self.epochs * self.finish_share)
        return self.imgsz if epoch >= full_size_from else min(self.crop, self.imgsz)

    def composes_at(self, epoch: int) -> bool:
        """Mosaic, MixUp and copy-paste stop for the last 3%, so training ends on real scenes."""
        return epoch < self.epochs - round(self.epochs * 0.03)


@dataclass(frozen=True)
class JudgeRecipe:
    """Everything that decides a second look's weights, besides its data and networks."""

    teacher: str = "google/siglip2-base-patch16-224"
    taught: int = 7000
    epochs: int = 8
    crops: int = 16000
    learning_rate: float = 0.0007
    seed: int = 0


@dataclass(frozen=True)
class Machine:
    """How a run uses this computer. These may change when it resumes."""

    device: str = "auto"
    threads: int | None = None
    workers: int | None = None  # processes that prepare pictures
