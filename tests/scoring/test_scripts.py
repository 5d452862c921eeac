import pandas as pd
import pytest
import transformers

from mtlhate.config import ModelConfig
from mtlhate.data.alphabet import Alphabet
from mtlhate.data.cleaning import CLEANINGS, NAME_EMOJI, Cleaner
from tests.support import cli, from_hub, write_config

OTHER_SCRIPTS = [
    "تأخرت الحافلة مرة أخرى",
    "το λεωφορείο άργησε πάλι",
    "बस फिर देर से आई",
    "公共汽车又晚点了",
    "автобус опять опоздал",
]
LATIN = [
    "otobüs yine geç kaldı",
    "bussen kører på æblemost",
    "late again 😂😂😂😂",
    "the café in Москва was closed",
    "?!",
]


@pytest.mark.parametrize("rules", [CLEANINGS["light"] + NAME_EMOJI, CLEANINGS["paper"]])
def test_cleaning_keeps_every_script(rules):
    posts = [*OTHER_SCRIPTS, *LATIN[:2]]
    assert list(map(Cleaner(rules), posts)) == posts


@pytest.mark.parametrize(
    ("name", "blind"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", True),
        ("FacebookAI/roberta-base", True),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", False),
    ],
)
def test_which_scripts_a_real_vocabulary_reads(name, blind):
    alphabet = Alphabet(transformers.AutoTokenizer.from_pretrained(from_hub(name)).backend_tokenizer)
    posts = [f"@someone_with_a_long_name {post} https://example.org/page" for post in OTHER_SCRIPTS]
    assert list(map(alphabet.cannot_read, posts)) == [blind] * len(posts)
    assert not any(map(alphabet.cannot_read, LATIN))


def test_unreadable_posts_are_marked_and_counted(run, tmp_path):
    pd.DataFrame({"text": [*OTHER_SCRIPTS, *LATIN]}).to_csv(tmp_path / "posts.csv", index=False)
    result = cli("predict", run, tmp_path / "posts.csv", "-o", tmp_path / "out.csv").ok()
    assert "cannot read the script of 5 posts" in result.err
    assert pd.read_csv(tmp_path / "out.csv")["unreadable"].tolist() == [True] * 5 + [False] * 5


def test_the_default_encoder_does_not_train_on_a_script_that_it_cannot_read(tmp_path, encoder):
    pd.DataFrame({"text": [f"καλημέρα φίλε {n}" for n in range(40)], "label": [0, 1] * 20}).to_csv(tmp_path / "el.csv")
    datasets = {"greek": {"path": str(tmp_path / "el.csv"), "problematic": ["1"]}}
    config = write_config(tmp_path, from_hub(ModelConfig.encoder), datasets=datasets)
    assert "model.encoder=sentence-transformers/paraphrase-multilingual" in cli("train", config).error()
    assert "cannot read" in cli("train", config, f"model.encoder={encoder}", "trainer.max_steps=1").ok().err
