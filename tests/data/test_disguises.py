import numpy as np
import pytest

from mtlhate.data.disguises import DISGUISES

POST = "Those Zorblings are such useless fools, and nobody wants them here"


@pytest.mark.parametrize("name", DISGUISES)
def test_a_disguise_varies_with_the_generator_alone(name):
    def disguise(seed):
        return DISGUISES[name](POST, np.random.default_rng(seed))

    posts = [disguise(seed) for seed in range(20)]
    assert posts == [disguise(seed) for seed in range(20)]
    assert len(set(posts)) >= 4
    assert POST not in posts


@pytest.mark.parametrize("name", DISGUISES)
@pytest.mark.parametrize("post", ["", "?!", "@someone", "https://example.com/some/page"])
def test_a_disguise_leaves_all_but_words_alone(name, post):
    assert DISGUISES[name](post, np.random.default_rng(0)) == post
