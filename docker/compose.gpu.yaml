# Gives the training worker a GPU. It needs NVIDIA's driver and Container Toolkit on the host.
services:
  gpu-worker:
    environment:
      HEADRACE_DEVICE: gpu  # training fails, rather than fall back to the CPU
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
