"""The process that executes the updates of a sweep's runs on one GPU: `gpu_server DESCRIPTOR [PLUGIN ...]`."""

import socket
import sys

import torch

from graphmarl.backends.cuda.server import GpuServer
from graphmarl.training.plugins import import_plugins
from graphmarl.training.runtime import configure_numerics

if __name__ == "__main__":
    descriptor, *plugins = sys.argv[1:]
    import_plugins(plugins)
    with configure_numerics():
        GpuServer(socket.socket(fileno=int(descriptor)), torch.device("cuda")).serve_forever()
