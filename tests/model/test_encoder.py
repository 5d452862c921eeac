import numpy as np
import pytest
import torch

from mtlhate.config import ModelConfig
from mtlhate.errors import ConfigError, ModelError
from mtlhate.model.fast.frozen import FrozenEncoder, measure_ranges, precisions
from mtlhate.model.fast.graphs import fixed_sizes
from mtlhate.model.fast.packing import BucketAttention, Pack, dropout
from mtlhate.model.pretrained import load_pretrained
from mtlhate.training.callbacks.acceleration import agrees
from tests.support import FAMILIES, make_encoder


def load(folder, **settings):
    return load_pretrained(ModelConfig(str(folder), **settings))[0]


def random_posts(encoder, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(5, 200, length) for length in [1, encoder.window, *random.integers(2, encoder.window, 12)]]


def separately(encoder, posts):
    return torch.cat(
        [encoder.padded(torch.from_numpy(post)[None], torch.ones(1, len(post), dtype=int)) for post in posts]
    )


@pytest.mark.parametrize(
    ("family", "pooling"), [*((f, p) for f in FAMILIES for p in ("mean", "first")), ("bert", "pooler")]
)
def test_one_pass_gives_the_vectors_and_gradients_of_separate_encoding(tmp_path, family, pooling):
    encoder = load(make_encoder(tmp_path, family), pooling=pooling)
    encoder.check()
    assert (encoder.stack is None) == (family == "deberta-v2")
    posts, weights = random_posts(encoder), [weight for weight in encoder.parameters() if weight.requires_grad]
    together, apart = encoder(posts), separately(encoder, posts)
    torch.testing.assert_close(together, apart, atol=1e-5, rtol=1e-4)
    direction = torch.randn_like(apart)
    gradients = [torch.autograd.grad(vectors, weights, direction) for vectors in (together, apart)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("change", [{"hidden_act": "relu"}, {"is_decoder": True}])
def test_the_start_up_check_falls_back_to_padding(tmp_path, change):
    encoder = load(make_encoder(tmp_path, **change))
    encoder.check()
    assert encoder.stack is None
    posts = random_posts(encoder)
    torch.testing.assert_close(encoder(posts), separately(encoder, posts), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "modernbert", "deberta-v2"])
def test_every_precision_is_close_to_separate_encoding(tmp_path, family):
    encoder = load(make_encoder(tmp_path, family))
    posts = random_posts(encoder)
    expected, ranges = separately(encoder, posts), measure_ranges(encoder, random_posts(encoder, seed=1))
    for precision in precisions(encoder):
        error = (FrozenEncoder(encoder, precision, ranges)(posts) - expected).norm() / expected.norm()
        assert error < (1e-5 if precision == "fp32" else 0.03), precision


def test_the_fixed_sizes_for_cuda_graphs_are_few_and_change_nothing(encoder):
    encoder = load(encoder)
    steps = [np.random.default_rng(seed).integers(3, 48, 32) for seed in range(200)]
    assert len({(sizes.sum(), len(sizes)) for sizes in (fixed_sizes(step, 48) for step in steps)}) <= 3
    posts = random_posts(encoder)
    lengths = fixed_sizes(np.array([len(post) for post in posts]), encoder.window)
    vectors = encoder.packed(
        Pack.of(posts, lengths, encoder.device), BucketAttention(lengths[lengths > 0], encoder.device)
    )
    torch.testing.assert_close(vectors[: len(posts)], encoder(posts))
    assert vectors.isfinite().all()


def test_the_check_of_an_accelerated_pass_tells_right_from_wrong(encoder):
    encoder = load(encoder).train()
    posts = random_posts(encoder)
    assert agrees(lambda posts: separately(encoder, posts), encoder, posts)
    assert not agrees(lambda posts: encoder(posts[::-1]), encoder, posts)
    assert not agrees(lambda posts: encoder(posts).detach(), encoder, posts)


def test_dropout_drops_at_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(999, 333), 0.1)
    assert float((dropped == 0).float().mean()) == pytest.approx(0.1, abs=0.003)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.003)


def test_the_encoders_own_dropout_is_on_in_training_unless_it_is_set_to_zero(encoder):
    for rate, varies in ((None, True), (0.0, False)):
        model = load(encoder, dropout=rate).train()
        posts = random_posts(model)
        assert torch.equal(model(posts), model(posts)) != varies


def test_only_bert_has_a_pooler(tmp_path):
    with pytest.raises(ConfigError, match="Only BERT"):
        load(make_encoder(tmp_path, "roberta"), pooling="pooler")


def test_an_encoder_without_its_tokenizer_is_refused(tmp_path):
    for file in make_encoder(tmp_path).glob("tokenizer*"):
        file.unlink()
    with pytest.raises(ModelError, match="tokenizer"):
        load(tmp_path)
