"""A rank whose main function is Hydra's, which catches its exception and changes the directory."""

import os

import hydra
from training import train


@hydra.main(version_base=None)
def main(_configuration):
    train(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))


main()
