"""The graph's equations against examples small enough to work out by hand."""

import copy
import math

import pytest
import torch

from brainbleed.losses import BloodSubtypeLoss, SCGLoss
from brainbleed.networks import SCGGCN, GATLayer, GCNLayer, GraphSAGELayer, SCGBlock, SelfConstructingGraph

NODES = torch.tensor([[[1.0], [2.0], [4.0]]])
PATH = torch.tensor([[[0.0, 1, 0], [1, 0, 2], [0, 2, 0]]])
SMALL = {"in_channels": 2, "out_channels": 6, "channels": [4, 8, 8, 8], "side_channels": 8, "dropout": 0.1}


def with_unit_weights(layer):
    for weight in layer.parameters():
        torch.nn.init.ones_(weight)
    return layer


def test_gcn():
    # With self-loops the degrees are 2, 4 and 3.
    expected = [1 / 2 + 2 / math.sqrt(8), 1 / math.sqrt(8) + 2 / 4 + 8 / math.sqrt(12), 4 / math.sqrt(12) + 4 / 3]
    assert with_unit_weights(GCNLayer(1, 1))(NODES, PATH).flatten().tolist() == pytest.approx(expected)


def test_graphsage():
    output = with_unit_weights(GraphSAGELayer(1, 1))(NODES, PATH)
    assert output.flatten().tolist() == pytest.approx([1 + 2, 2 + (1 + 2 * 4) / 3, 4 + 2], abs=1e-4)


def test_gat():
    # The first node attends to itself with the logit 1 + 1, to the second with 1 + 2, and has no edge to the third.
    expected = (math.exp(2) * 1 + math.exp(3) * 2) / (math.exp(2) + math.exp(3))
    assert with_unit_weights(GATLayer(1, 1))(NODES, PATH)[0, 0, 0].item() == pytest.approx(expected)


def test_adjacency_and_losses(monkeypatch):
    graph = SelfConstructingGraph(1, latent_channels=1)
    state = {name: torch.zeros_like(value) for name, value in graph.state_dict().items()}
    state["mean.weight"][0, 0, 1, 1], state["log_sigma.bias"][0] = 1, math.log(2)
    graph.load_state_dict(state)
    means = torch.tensor([[[[0.25, -2.5]]]])

    gamma = math.sqrt(1 + 2 / (0.0625 + 6.25))
    assert graph.eval()(means)[1].flatten().tolist() == pytest.approx([0.0625 * (1 + gamma), 0, 0, 6.25 * (1 + gamma)])

    # With a noise of 0.125 and a sigma of 2, the embeddings are 0.5 and -2.25.
    monkeypatch.setattr(torch, "randn_like", lambda tensor: torch.full_like(tensor, 0.125))
    gamma = math.sqrt(1 + 2 / (0.25 + 5.0625))
    assert graph.train()(means)[1][0, 0, 0].item() == pytest.approx(0.25 * (1 + gamma))
    assert graph.kl_loss.item() == pytest.approx(-sum(1 + math.log(4) - mean**2 - 4 for mean in (0.25, 2.5)) / 4)
    assert graph.diagonal_loss.item() == pytest.approx(-gamma / 4 * math.log(0.25), rel=1e-4)


def test_each_node_is_its_own_patch_and_returns_to_it():
    patches = torch.arange(12.0).view(1, 2, 2, 3)
    image = patches.repeat_interleave(4, 2).repeat_interleave(4, 3)
    block = SCGBlock(2, 2, node_size=4, layer="sage").eval()
    assert block.graph(image)[0][0].tolist() == [[node, node + 6] for node in range(6)]
    torch.nn.init.eye_(block.layer.own.weight)
    torch.nn.init.zeros_(block.layer.neighbors.weight)
    torch.testing.assert_close(block(image), image, atol=1e-3, rtol=0)


@pytest.mark.parametrize("mixed_precision", [False, True])
@pytest.mark.parametrize("layer", ["gcn", "sage", "gat", None])
def test_every_parameter_gets_a_gradient(layer, mixed_precision):
    network = SCGGCN(**SMALL, graph_layer=layer)
    loss = SCGLoss(BloodSubtypeLoss(), network)
    with torch.autocast("cpu", enabled=mixed_precision):
        loss(network(torch.randn(2, 2, 32, 48)), torch.ones(2, 2, 32, 48)).backward()
    assert all(weight.grad.any() and weight.grad.isfinite().all() for weight in network.parameters())
    assert (loss.parts.get("kl_loss", 0) > 0) == (layer is not None)


def test_eval_mode_is_deterministic_and_a_trained_network_can_be_copied():
    network, image = SCGGCN(**SMALL), torch.randn(2, 2, 32, 32)
    assert not torch.equal(network(image), network(image))
    assert torch.equal(network.eval()(image), copy.deepcopy(network)(image)) and network(image).shape[1] == 6


def test_the_cnn_module_has_14_convolutions_and_3_poolings():
    kinds = [type(module) for module in SCGGCN(**SMALL).cnn.modules()]
    assert (kinds.count(torch.nn.Conv2d), kinds.count(torch.nn.MaxPool2d)) == (14, 3)


@pytest.mark.parametrize("layer", ["gcn", "sage", "gat", None])
def test_each_variant_exports_to_torchscript(layer):
    network, image = SCGGCN(**SMALL, graph_layer=layer).eval(), torch.randn(2, 2, 32, 48)
    torch.testing.assert_close(torch.jit.script(network)(image), network(image))
