"""Checkpoints of the paper's architectures, with random weights, saved as their makers save them."""

import numpy as np
import torch
import torchvision

from weakant.backbones import catalog, inception, mmpose_topdown, yolo


def stirred(network):
    """Give batch norm something to do, as it has in a trained network."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
            module.running_mean.normal_(0, 0.05)
            module.running_var.uniform_(0.8, 1.2)
            module.bias.data.normal_(0, 0.05)
    return network.eval()


def settled(network, run):
    """Fit batch norm to an input, so that random weights still pass a signal through."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            module.bias.data.fill_(1)
            module.weight.data.fill_(0.3)
    with torch.no_grad():
        run(network.train())
    return network.eval()


def i3d(path, channels):
    torch.manual_seed(0)
    state = stirred(inception.InceptionI3D(channels)).state_dict()
    state |= {"logits.conv3d.weight": torch.zeros(400, 1024, 1, 1, 1)}
    state = {name: x for name, x in state.items() if "num_batches" not in name}
    torch.save(state, path, _use_new_zipfile_serialization=False)
    return path


def resnet101(path):
    torch.manual_seed(0)
    network = settled(torchvision.models.resnet101(), lambda net: net(torch.randn(4, 3, 96, 96)))
    torch.save(network.state_dict(), path)
    return path


def detector(path, config, frames):
    torch.manual_seed(0)
    model = yolo.library().YOLO(config)
    batch = torch.from_numpy(np.array(frames)[:, :224, :320]).permute(0, 3, 1, 2) / 255
    settled(model.model, lambda net: net(batch))
    model.model.names = {n: f"thing {n}" if n else "person" for n in range(80)}
    head = model.model.model[-1]
    branches = (head.one2one_cv2, head.one2one_cv3) if head.end2end else (head.cv2, head.cv3)
    for boxes, classes in zip(*branches, strict=True):
        boxes[-1].bias.data = -torch.arange(16.0).repeat(4)
        classes[-1].weight.data.normal_(0, 0.1)
        classes[-1].weight.data -= classes[-1].weight.data.mean(1, keepdim=True)
        classes[-1].bias.data.fill_(-2.6)
        classes[-1].bias.data[0] = -1.8
    model.save(path)
    return path


def pose(path, config_name):
    torch.manual_seed(0)
    config = catalog.mmpose_config(config_name, path.parent)
    network = mmpose_topdown.build(config)
    settled(network, lambda net: net.head(net.backbone(torch.randn(2, 3, 256, 192))))
    meta = {"dataset_meta": network.dataset_meta}  # NumPy arrays, as in the published files
    torch.save({"meta": meta, "state_dict": network.state_dict()}, path, _use_new_zipfile_serialization=False)
    return {"weights": path, "config": config}
