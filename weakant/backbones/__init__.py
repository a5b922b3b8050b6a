"""The frozen, pretrained networks: one adapter a file, all listed in `catalog`."""
