"""A rank under `accelerate launch`."""

from accelerate import Accelerator
from training import train

accelerator = Accelerator(cpu=True)
train(accelerator.process_index, accelerator.num_processes)
accelerator.end_training()
