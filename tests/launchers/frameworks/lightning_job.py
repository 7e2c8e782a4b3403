"""Lightning's DDP, in which rank 0 starts the other ranks: lightning_job.py RANKS."""

import sys

import lightning
import torch
from training import STEPS, Model


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def on_train_start(self):
        self.simulated = Model(self.global_rank, self.trainer.world_size)

    def training_step(self, batch):
        self.simulated.step()
        return self.layer(batch).sum()

    def on_train_end(self):
        self.simulated.close()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = lightning.Trainer(
    accelerator="cpu", devices=int(sys.argv[1]), strategy="ddp", max_steps=STEPS, barebones=True
)
trainer.fit(Module(), torch.utils.data.DataLoader(torch.ones(64, 2)))
