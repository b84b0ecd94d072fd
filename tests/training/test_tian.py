"""The losses of Tian et al., against values worked out from their equations."""

import math

import numpy as np
import pytest
import torch

from polypwatch_serving.cascade.uncertainty import SampledHead
from polypwatch_training.classifier.network import BayesianHead, ConcreteLinear, aleatoric_loss
from polypwatch_training.dinov2 import Adapted, Dinov2, merge_adapters
from polypwatch_training.fsad_net.infomax import jensen_shannon_loss
from polypwatch_training.fsad_net.network import deviation_loss
from polypwatch_training.recipe import ClassifierRecipe


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_deviation_loss():
    scores, is_polyp = torch.tensor([-1.0, 2, 4, 7]), torch.tensor([False, False, True, True])
    assert float(deviation_loss(scores, is_polyp)) == (1 + 2 + 2 + 0) / 4


def test_a_discriminator_that_cannot_tell_scores_two_log_two():
    assert float(jensen_shannon_loss(torch.zeros(3), torch.zeros(3))) == pytest.approx(
        2 * math.log(2)
    )


def test_aleatoric_noise_softens_a_confident_mistake():
    logits, label = torch.tensor([[6.0, 0]]), torch.tensor([1])
    quiet, noisy = (
        float(aleatoric_loss(logits, torch.full((1, 2), v), label)) for v in (-30.0, 4.0)
    )
    assert quiet == pytest.approx(math.log(1 + math.exp(6)), rel=1e-4) and noisy < quiet / 2


def test_concrete_dropout_keeps_the_mean_and_learns_its_rate():
    layer = ConcreteLinear(4, 1, bayesian=True)
    torch.nn.init.ones_(layer.linear.weight), torch.nn.init.zeros_(layer.linear.bias)
    outputs = layer(torch.ones(20_000, 4))
    assert outputs.mean().item() == pytest.approx(4, abs=0.05)
    entropy = -0.2 * math.log(0.2) - 0.8 * math.log(0.8)
    assert layer.divergence().item() == pytest.approx(1e-4 * 4 / (2 * 0.8) - 4 * entropy)
    outputs.square().mean().backward()
    assert layer.rate_logit.grad > 0


@pytest.mark.parametrize(("bayesian", "tolerance"), [(False, 1e-5), (True, 0.08)])
def test_the_served_head_matches_the_trained_one(bayesian, tolerance):
    head, features = BayesianHead(40, 3, ClassifierRecipe(bayesian=bayesian)), torch.randn(40)
    served = SampledHead({f"head.{k}": v.numpy() for k, v in head.state_dict().items()})
    expected = head(features.expand(4000, -1))[0].mean(0).detach().numpy()
    assert np.allclose(served.sample(features.numpy()).logits.mean(0), expected, atol=tolerance)


def test_merging_an_adapter_changes_nothing():
    network, values = torch.nn.Sequential(Adapted(torch.nn.Linear(8, 8))), torch.randn(3, 8)
    for parameter in network[0].up.parameters():
        torch.nn.init.normal_(parameter)
    before = network(values)
    merge_adapters(network)
    assert type(network[0]) is torch.nn.Linear and torch.allclose(
        network(values), before, atol=1e-5
    )


def test_the_transformer_gives_the_same_features_in_training_and_in_serving():
    transformer, images = Dinov2(56, blocks=2, weights=None), torch.randn(2, 3, 56, 56)
    torch.testing.assert_close(transformer.train()(images), transformer.eval()(images))
