from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import transformers

from mtlhate import Detector
from mtlhate.config import ModelConfig
from mtlhate.data.alphabet import Alphabet
from mtlhate.data.cleaning import CLEANINGS, NAME_EMOJI, Cleaner
from mtlhate.data.disguises import DISGUISES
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

GERMAN = "Ich habe heute keine Zeit für so etwas"
SPANISH = "El autobús llegó tarde otra vez esta mañana"


@pytest.mark.parametrize("rules", [CLEANINGS["robust"], CLEANINGS["light"] + NAME_EMOJI, CLEANINGS["paper"]])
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
    assert "cannot read 7 of the posts" in result.err
    assert pd.read_csv(tmp_path / "out.csv")["unreadable"].tolist() == [True] * 7 + [False] * 3


@pytest.fixture(scope="module")
def bilingual(tmp_path_factory, encoder):
    """A model with the robust cleaning, trained on English and German."""
    folder = tmp_path_factory.mktemp("bilingual")
    german = [f"Der Bus kommt heute schon wieder {n} Minuten zu spät" for n in range(40)]
    pd.DataFrame({"text": german, "label": [0, 1] * 20}).to_csv(folder / "de.csv")
    overrides = [f"datasets.german.path={folder / 'de.csv'}", "datasets.german.problematic=[1]"]
    cli("train", write_config(folder, encoder), *overrides, "model.cleaning=robust", "trainer.max_steps=1").ok()
    return folder / "run"


def marks(model, posts):
    return Detector.load(model).predict(posts)["unreadable"].tolist()


def test_a_model_reads_the_languages_that_it_was_trained_on(run, bilingual):
    posts = [GERMAN, SPANISH, SPANISH + "😂" * 9]
    assert marks(run, posts) == [True, True, True]
    assert marks(bilingual, posts) == [False, True, True]


def test_short_slangy_and_disguised_english_is_readable(bilingual):
    posts = ["ok", "no u", "lol wut", "yall finna be mad af fr", "he be trippin n dey aint even kno", "ok ✓✓✓"]
    rng = np.random.default_rng(0)
    posts += [disguise("The bus was late again this morning", rng) for disguise in DISGUISES.values() for _ in range(5)]
    assert not any(marks(bilingual, posts))


def test_a_post_of_mostly_unknown_tokens_is_unreadable(run):
    assert marks(run, ["you ⠋⠕⠕⠇⠎ ⠁⠇⠇", "ok " + "fools" * 30, "the bus was late again ⠋⠕⠕⠇⠎"]) == [True, True, False]


def test_a_model_with_no_record_of_its_languages_marks_only_scripts():
    assert marks(Path(__file__).parents[1] / "stored" / "format-2", [SPANISH, OTHER_SCRIPTS[0]]) == [False, True]


def test_continued_training_keeps_the_earlier_languages(bilingual, tmp_path):
    cli("train", write_config(tmp_path, ModelConfig.encoder), f"model.init={bilingual}", "trainer.max_steps=1").ok()
    assert marks(tmp_path / "run", [GERMAN, SPANISH]) == [False, True]


def test_the_default_encoder_does_not_train_on_a_script_that_it_cannot_read(tmp_path, encoder):
    pd.DataFrame({"text": [f"καλημέρα φίλε {n}" for n in range(40)], "label": [0, 1] * 20}).to_csv(tmp_path / "el.csv")
    datasets = {"greek": {"path": str(tmp_path / "el.csv"), "problematic": ["1"]}}
    config = write_config(tmp_path, from_hub(ModelConfig.encoder), datasets=datasets)
    assert "model.encoder=sentence-transformers/paraphrase-multilingual" in cli("train", config).error()
    assert "cannot read" in cli("train", config, f"model.encoder={encoder}", "trainer.max_steps=1").ok().err
