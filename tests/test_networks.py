import math

import pytest
import torch

from brainbleed import InputError, hardware
from brainbleed.inference.inferers import SliceStackInferer
from brainbleed.inference.segmenter import load_segmenter
from brainbleed.losses import BloodSubtypeLoss
from brainbleed.networks import CSRBlock, CSRSAMUNet, SpatialAttention, build_network
from brainbleed.networks.folding import fold_batch_norms
from brainbleed.training import Muon
from brainbleed.weights import load_model
from helpers import small_phantom

SMALL = {"in_channels": 2, "out_channels": 3, "channels": [8, 16, 24]}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stem_stride": 2},
        {"pre_activation": True},
        {"squeeze_excitation": False},
        {"residual": False},
        {"spatial_attention": False},
    ],
)
def test_every_parameter_gets_a_gradient(options):
    network = CSRSAMUNet(**SMALL, **options)
    logits = network(torch.randn(2, 2, 16, 24))
    assert logits.shape == (2, 3, 16, 24)
    logits.square().sum().backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()] == []


def test_defaults_give_the_papers_size():
    with torch.device("meta"):
        assert sum(weight.numel() for weight in CSRSAMUNet().parameters()) > 30e6


def test_a_size_that_cannot_be_halved_is_padded_inside():
    network, image = CSRSAMUNet(**SMALL).eval(), torch.rand(1, 2, 19, 16)
    torch.testing.assert_close(network(image), network(torch.cat([image, image[:, :, -1:]], 2))[:, :, :19])


def test_spatial_attention_by_hand():
    attention = SpatialAttention(1)
    attention.load_state_dict({"conv.weight": torch.tensor([1.0, -2.0]).view(1, 2, 1, 1), "conv.bias": torch.zeros(1)})
    weight = 1 / (1 + math.exp(-(3 - 2 * 2)))  # The maximum is 3 and the mean 2.
    assert attention(torch.tensor([1.0, 3.0]).view(1, 2, 1, 1)).flatten().tolist() == pytest.approx(
        [weight, 3 * weight]
    )


def test_csr_block_with_silent_convolutions_is_its_shortcut():
    block, x = CSRBlock(4, 4).eval(), torch.randn(1, 4, 5, 5)
    torch.nn.init.zeros_(block.convs[-1][0].weight)
    assert torch.equal(block(x), x)


@pytest.mark.parametrize(("window", "sees_far"), [(0, True), (3, False)])
def test_with_local_excitation_a_crop_and_a_whole_slice_give_the_same_logits(window, sees_far):
    torch.manual_seed(0)
    network, image = CSRSAMUNet(channels=(8, 8), excitation_window=window).eval(), torch.randn(1, 1, 16, 128)
    image[..., 64:] += 20
    assert torch.allclose(network(image)[..., :16], network(image[..., :64])[..., :16], atol=1e-6) != sees_far


@pytest.mark.parametrize("name", ["os.system", "brainbleed.networks.build_network", "Nothing"])
def test_a_description_can_name_only_a_network(name):
    with pytest.raises(InputError, match="is not a network"):
        build_network({"class": name})


@pytest.mark.parametrize(("label", "trains_subtype"), [(2, True), (6, False)])
def test_unspecified_blood_trains_only_the_first_logit(label, trains_subtype):
    logits = torch.zeros(1, 6, 4, 4, requires_grad=True)
    BloodSubtypeLoss()(logits, torch.stack([torch.ones(1, 4, 4), torch.full((1, 4, 4), label)], 1)).backward()
    assert (logits.grad[:, 0] < 0).all()
    assert bool(logits.grad[:, 1:].any()) == bool((logits.grad[:, 2] < 0).all()) == trains_subtype


def test_muon_makes_an_update_nearly_orthogonal():
    weight = torch.nn.Parameter(torch.zeros(8, 4, 3, 3))
    weight.grad = torch.randn(8, 4, 3, 3) * torch.logspace(-1, 0, 8).view(8, 1, 1, 1)
    Muon([weight], lr=1).step()
    singular_values = torch.linalg.svdvals(weight.detach().flatten(1))
    assert singular_values.max() / singular_values.min() < 2


@pytest.mark.parametrize("name", ["default", "scg-gcn"])
def test_folding_batch_norms_changes_no_logit(name):
    network, image = load_model(name).network(), torch.rand(2, 5 if name == "default" else 7, 32, 48) * 2 - 1
    folded = fold_batch_norms(network)
    torch.testing.assert_close(folded(image), network(image), atol=1e-3, rtol=1e-3)
    assert sum(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules()) <= 1


def test_only_slices_with_a_hint_of_blood_are_mirrored():
    def left_edge(x):
        return x + torch.tensor([2.0, 0])

    stack = torch.tensor([[-9.0, -9], [1, 1]]).view(1, 1, 2, 1, 2)
    assert SliceStackInferer()(stack, left_edge).flatten().tolist() == [-7, -9, 2, 2]


def test_bfloat16_gives_nearly_the_same_mask(monkeypatch):
    scan, label = small_phantom()
    slab = label.sum((1, 2)).argmax()
    segmenter, masks = load_segmenter(), []
    image = segmenter.preprocessing({"image": scan})["image"][None, :, slab : slab + 1]
    for is_on in (False, True):
        monkeypatch.setattr(hardware, "cpu_has_bfloat16", lambda is_on=is_on: is_on)
        with torch.no_grad():
            masks.append(segmenter.inferer(image, segmenter.network)[0, 0])
    assert not torch.equal(*masks) and ((masks[0] > 0) != (masks[1] > 0)).sum() < 0.01 * (masks[0] > 0).sum()
