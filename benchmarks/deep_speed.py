"""SimCLR on CIFAR-10 beside lightly's example: views a second of CPU time, on one thread, augmentation included.

Both sides have the example's recipe: 256 images, two views of 32 pixels with no blur, a 512-512-128 projector and SGD.
The example's loader runs in the same process, so that both sides have the same one core.
"""

import copy
import os
import time

os.environ["OMP_NUM_THREADS"] = "1"

import torch
import torchvision
from _deep import CIFAR, PLAIN
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform
from PIL import Image

from twoviews.deep.device import choose_precision
from twoviews.deep.training.presets import resolve
from twoviews.deep.training.session import prepare

CPU, BATCH, ROUNDS = torch.device("cpu"), PLAIN["batch_size"], 5


def ours(trainer):
    for step, batch in enumerate(trainer.batches.steps(0, 100)):
        yield trainer.step(batch, step, 100)


def peer(backbone, pictures, bfloat16):
    model = torch.nn.Sequential(backbone, SimCLRProjectionHead(512, 512, 128)).train()
    transform, criterion = SimCLRTransform(input_size=32, gaussian_blur=0.0), NTXentLoss()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.06)

    def collate(some):
        return torch.utils.data.default_collate([transform(picture) for picture in some])

    for views in torch.utils.data.DataLoader(pictures, BATCH, shuffle=True, drop_last=True, collate_fn=collate):
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            loss = criterion(*map(model, views))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss


for name in ("small-cnn", "resnet18"):
    trainer, _ = prepare(CIFAR, resolve(PLAIN | {"backbone": name, "limit": 2048})[0], CPU)
    pictures = [Image.fromarray(image.permute(1, 2, 0).numpy()) for image, _ in trainer.batches.data.images]
    if name == "resnet18":
        backbone = torchvision.models.resnet18()
        backbone.fc = torch.nn.Identity()
    else:
        backbone = trainer.batches.encoder.backbone.build()
    sides = {"twoviews": ours(trainer), "lightly float32": peer(backbone, pictures, False)}
    if choose_precision("auto", CPU) == "bfloat16":
        sides["lightly bfloat16"] = peer(copy.deepcopy(backbone), pictures, True)
    rates = dict.fromkeys(sides, 0.0)
    for _ in range(ROUNDS):
        for side, steps in sides.items():
            start = time.process_time()
            next(steps)
            rates[side] = max(rates[side], 2 * BATCH / (time.process_time() - start))
    for side, rate in rates.items():
        print(f"{name:10}{side:17}{rate:7,.0f} views/s   ours is {rates['twoviews'] / rate:.2f} ×", flush=True)
