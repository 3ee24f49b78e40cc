"""DINO (Caron et al. 2021): match the soft clusters that a slow copy of the network gives to the large views."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twoviews.deep.distributed import mean_over_ranks
from twoviews.deep.losses import dino_loss
from twoviews.deep.methods._base import Batch, Method, Setting, Teacher, mlp, through
from twoviews.deep.ranges import Count, Positive, Share, Switch, Widths


class DINO(Method):
    views = "dino"
    remedy = "Sharpen the teacher, with --set options.teacher_temperature=0.03, or lower --lr."
    center: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        setting: Setting,
        *,
        projector: Widths = (256, 64),
        prototypes: Count = 512,
        batch_norm: Switch = True,
        momentum: Share = 0.9,
        teacher_temperature: Positive = 0.04,
        student_temperature: Positive = 0.1,
    ) -> None:
        super().__init__(backbone, setting)
        layers = mlp(setting.width, *projector)
        if not batch_norm:
            linear = [nn.Linear(layer.in_features, layer.out_features) for layer in layers if type(layer) is nn.Linear]
            layers = nn.Sequential(*[part for layer in linear for part in (nn.GELU(), layer)][1:])
        self.head = nn.Sequential(layers, _Cosines(projector[-1], prototypes, bias=False))
        self.teacher = Teacher(self, momentum)
        self.temperatures = {"teacher_temperature": teacher_temperature, "student_temperature": student_temperature}
        self.register_buffer("center", torch.zeros(prototypes))

    def forward(self, batch: Batch) -> Tensor:
        student = through(self.backbone, self.head, batch.views)
        teacher = self.teacher([view for view in batch.views if view.shape == batch.views[0].shape])
        loss = dino_loss(student, teacher, self.center, **self.temperatures)
        self.center.lerp_(mean_over_ranks(torch.cat(teacher).to(self.center.dtype).mean(0)), 0.1)
        return loss

    def after_step(self, progress: float) -> None:
        self.teacher.follow(self, progress)


class _Cosines(nn.Linear):
    """The cosine between an embedding and each prototype."""

    def forward(self, embeddings: Tensor) -> Tensor:
        return F.linear(F.normalize(embeddings), F.normalize(self.weight))
