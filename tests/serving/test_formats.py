"""The three wire formats, through the official clients, on the server that the guide starts."""

import json
import re
import runpy
import shutil
import subprocess
import time

import openai
import pandas as pd
import pytest
import yaml
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from hypothesis import given, settings
from hypothesis import strategies as st

from mtlhate import Detector
from mtlhate.data import category_labels
from tests.serving.support import GREEK, INVISIBLE, KEY, serving
from tests.support import CHAT, DATASETS, ROOT, cli, commands, page, write_config, write_examples

GUIDE_URL, ANALYZE = "http://127.0.0.1:8080", "/v1alpha1/comments:analyze"
POSTS = ["The bus was late again.", "Zorblins are all liars.", *CHAT["message"][:40]]
GERMAN = "Ich habe heute leider keine Zeit, weil ich noch arbeiten muss."


@pytest.fixture(scope="module")
def model(tmp_path_factory, encoder):
    """Has every built-in category except profanity."""
    folder = tmp_path_factory.mktemp("served")
    categories = {"hate": ["hate"], "abuse": ["abuse", "hate"], "insult": ["abuse"], "threat": ["hate"]}
    changes = {"trainer": {"max_epochs": 15}, "training": {"learning_rate": 3e-3}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(category_labels, "MIN_TRAINING_POSTS", 5)
        patch.setattr(category_labels, "MIN_VALIDATION_POSTS", 1)
        datasets = {"chat": DATASETS["chat"] | {"categories": categories}}
        cli("train", write_config(folder, encoder, datasets=datasets, **changes)).ok()
    return folder / "run" / "model"


@pytest.fixture(scope="module")
def expected(model):
    return Detector.load(model, remove_at=0.9, review_at=0.5).predict(POSTS)


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    ((command, folder, *options),) = commands("serve.md")
    assert (command, folder) == ("serve", yaml.safe_load(page("../experiments/open.yaml"))["output"] + "/model")
    with serving(tmp_path_factory.mktemp("server"), model, *options) as server:
        yield server
        assert [secret for secret in (KEY, "Zorblins", "Traceback", "failed") if secret in server.log()] == []


def google_client(server, key=KEY):
    address = f"{server.url}/$discovery/rest?version=v1alpha1"
    return discovery.build(
        "commentanalyzer", "v1alpha1", developerKey=key, discoveryServiceUrl=address, static_discovery=False
    )


@pytest.fixture(scope="module")
def google(server):
    with google_client(server) as client:
        yield client


@pytest.fixture(scope="module")
def moderate(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, _strict_response_validation=True) as client:
        yield client.moderations.create


def analyze(client, text, *attributes, **fields):
    body = {"comment": {"text": text}, "requestedAttributes": {name: {} for name in attributes or ["TOXICITY"]}}
    return client.comments().analyze(body=body | fields)


def scores_in(answer):
    return {name: own["summaryScore"]["value"] for name, own in answer["attributeScores"].items()}


def test_googles_client_still_works_after_a_pause(google):
    before = analyze(google, POSTS[0]).execute()
    time.sleep(5.5)  # uvicorn would close the connection after five seconds
    assert scores_in(analyze(google, POSTS[0]).execute()) == scores_in(before)


def test_the_guide(server, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("MTLHATE_API_KEY", KEY)
    write_examples("serve.md", tmp_path)
    for file in tmp_path.glob("*.py"):
        assert GUIDE_URL in file.read_text()
        file.write_text(file.read_text().replace(GUIDE_URL, server.url))
    hate = pytest.approx(expected["hate_score"][:2].tolist(), abs=1e-5)
    answers = runpy.run_path(tmp_path / "perspective_client.py")["answers"]
    assert [scores_in(answers[post])["IDENTITY_ATTACK"] for post in ("post-1", "post-2")] == hate
    assert [result.category_scores.hate for result in runpy.run_path(tmp_path / "openai_client.py")["results"]] == hate
    if shutil.which("curl"):
        curl = re.search(r"```sh\n(curl .*?)```", page("serve.md"), re.DOTALL)[1].replace(GUIDE_URL, server.url)
        answer = subprocess.run(curl, shell=True, capture_output=True, check=True).stdout
        assert [result["hate_score"] for result in json.loads(answer)["results"]] == hate


def test_the_compose_file_serves_the_same_model_on_loopback():
    service = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]["serve"]
    assert commands("serve.md")[0][1] in service["command"][1]
    assert service["ports"] == ["127.0.0.1:8080:8080"]
    assert "MTLHATE_API_KEY" in service["environment"]


def test_predict_has_the_librarys_columns(server, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(server.predict(*POSTS).json()["results"]), expected, atol=1e-5)
    assert server.predict().json() == {"results": []}
    assert server.predict("Cut off \ud83d").json()["results"][0]["problematic_score"] > 0


@pytest.mark.parametrize("content", [{"text": "a"}, {"texts": "a"}, {"texts": [None]}, {"texts": [], "limit": 1}, []])
def test_predict_refuses_what_is_no_list_of_texts(server, content):
    answer = server.post("/v1/predict", content)
    assert answer.status_code == 400
    assert re.search("texts|limit|JSON object", answer.json()["error"]["message"])


@pytest.mark.parametrize("text", [GREEK, GERMAN, INVISIBLE])
def test_an_unreadable_post_never_reads_as_safe(server, google, moderate, text):
    readable, result = server.predict(POSTS[0], text).json()["results"]
    assert (result["unreadable"], result["action"], list(result)) == (True, "review", list(readable))
    assert result["problematic"] or {result["problematic"], result["problematic_score"], result["hate_score"]} == {None}

    with pytest.raises(HttpError) as refused:
        analyze(google, text, dropUnsupportedAttributes=True, languages=["en"]).execute()
    (detail,) = refused.value.error_details
    language = {GREEK: "el", GERMAN: "de"}.get(text)
    assert detail["errorType"] == ("LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE" if language else "LANGUAGE_DETECTION_FAILED")
    assert not language or detail["languageNotSupportedByAttributeError"]["detectedLanguages"] == [language]

    readable, result = moderate(input=[POSTS[0], text]).results
    assert not readable.unreadable
    assert readable.category_scores.hate == pytest.approx(
        moderate(input=POSTS[0]).results[0].category_scores.hate, 1e-4
    )
    assert (result.unreadable, result.flagged, result.categories.hate) == (True, True, False)
    assert readable.category_applied_input_types.hate == ["text"]
    assert not any(result.category_applied_input_types.model_dump().values())


def test_an_adapted_model_says_which_attribute_follows_it(model, server, tmp_path):
    CHAT.assign(message="Well, " + CHAT["message"] + " Yes indeed.").to_csv(tmp_path / "reviewed.csv")
    cli("adapt", model, tmp_path / "reviewed.csv", "-o", tmp_path / "adapted").ok()
    with serving(tmp_path, tmp_path / "adapted") as adapted:
        assert "PROBLEMATIC follows the adapted verdict" in adapted.log()
    assert "adapted verdict" not in server.log()


def test_attributes_map_to_categories(google, expected):
    names = {"TOXICITY": "abuse", "TOXICITY@6": "abuse", "IDENTITY_ATTACK_EXPERIMENTAL": "hate", "INSULT": "insult"}
    names |= {"THREAT": "threat", "HATE": "hate", "PROBLEMATIC": "problematic"}
    scores = scores_in(analyze(google, POSTS[1], *names).execute())
    assert scores == pytest.approx({name: expected[f"{own}_score"][1] for name, own in names.items()}, abs=1e-5)
    assert len(set(scores.values())) == 5


def test_an_answer_has_one_span_in_utf_16_and_repeats_the_token(google):
    answer = analyze(google, "A 🌹", spanAnnotations=True, clientToken="post-17").execute()
    score = answer["attributeScores"]["TOXICITY"]["summaryScore"]
    assert answer == {
        "attributeScores": {
            "TOXICITY": {"spanScores": [{"begin": 0, "end": 4, "score": score}], "summaryScore": score}
        },
        "languages": ["en"],
        "detectedLanguages": ["en"],
        "clientToken": "post-17",
    }


def test_requests_are_read_as_leniently_as_google_reads_them(server):
    fields = {"comment": {"text": "Hi"}, "doNotStore": "true", "languages": None, "drop_unsupported_attributes": "true"}
    attributes = {"TOXICITY": {"score_threshold": 1}, "INSULT": {"scoreType": "PROBABILITY"}, "PROFANITY": {}}
    answer = server.post(ANALYZE, fields | {"requested_attributes": attributes, "languages": ["en-GB"]}).json()
    assert (list(answer["attributeScores"]), answer["languages"]) == (["INSULT"], ["en-GB"])
    del attributes["INSULT"]
    assert list(server.post(ANALYZE, fields | {"requestedAttributes": attributes}).json()) == [
        "languages",
        "detectedLanguages",
    ]


DROP = {"dropUnsupportedAttributes": True}


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"comment": {"text": " "}}, "COMMENT_EMPTY"),
        ({"comment": {"text": "é" * 10_241}}, "COMMENT_TOO_LONG"),
        ({"comment": {"text": "a", "type": "HTML"}}, "INVALID_REQUEST"),
        ({"requestedAttributes": {}}, "NO_REQUESTED_ATTRIBUTES"),
        ({"requestedAttributes": {"TOXICITY": {}, "SEVERE_TOXICITY": {}}}, "INVALID_REQUEST"),
        ({"requestedAttributes": {"PROFANITY": {}}} | DROP, "INVALID_REQUEST"),
        ({"requestedAttributes": {"INSULT": {}, "PROFANITY": {"scoreThreshold": 0.5}}} | DROP, "INVALID_REQUEST"),
        ({"requestedAttributes": {"TOXICITY": {"scoreType": "RAW"}}}, "INVALID_REQUEST"),
        ({"requestedAttributes": {"TOXICITY": {"scoreThreshold": "NaN"}}}, "INVALID_REQUEST"),
        ({"languages": ["fi"]}, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"),
    ],
)
def test_perspectives_errors(google, fields, kind):
    with pytest.raises(HttpError) as refused:
        analyze(google, "Good morning.", **fields).execute()
    assert (refused.value.status_code, refused.value.error_details[0]["errorType"]) == (400, kind)


def test_feedback_is_refused_rather_than_lost(google):
    with pytest.raises(HttpError, match="stores no posts"):
        google.comments().suggestscore(body={"comment": {"text": "Hi"}}).execute()


def in_a_batch(client, texts):
    answers = {}
    batch = client.new_batch_http_request(lambda name, answer, error: answers.update({name: error or answer}))
    for name, text in texts.items():
        batch.add(analyze(client, text), request_id=name)
    batch.execute()
    return answers


def test_each_call_of_a_batch_gets_its_own_answer(google, expected):
    texts = {f"a long näme + {'x' * row}": post for row, post in enumerate(POSTS)}
    answers = in_a_batch(google, {"foreign": GREEK} | texts)
    assert answers["foreign"].status_code == 400
    scores = [scores_in(answers[name])["TOXICITY"] for name in texts]
    assert scores == pytest.approx(expected["abuse_score"].tolist(), abs=1e-5)


def test_moderations_mark_what_is_not_scored(moderate, expected, model):
    thresholds = Detector.load(model).categories
    results = [result.model_dump(by_alias=True) for result in moderate(input=POSTS, model="any").results]
    for result, row in zip(results, expected.itertuples(), strict=True):
        scores = {"hate": row.hate_score, "harassment": row.abuse_score, "harassment/threatening": row.threat_score}
        scores["hate/threatening"] = min(row.hate_score, row.threat_score)
        scored = [name for name, types in result["category_applied_input_types"].items() if types]
        assert {name: result["category_scores"][name] for name in scored} == pytest.approx(scores, abs=1e-5)
        assert result["categories"]["harassment"] == (row.abuse_score >= thresholds["abuse"])
        assert result["flagged"] == (row.action != "keep" or any(result["categories"].values()))
    assert {result["flagged"] for result in results} == {False, True}


def test_parts_are_one_input_and_an_image_is_refused(moderate):
    parts = [{"type": "text", "text": post} for post in POSTS[:2]]
    assert moderate(input=parts).results == moderate(input="\n".join(POSTS[:2])).results
    for unusable in ([*parts, {"type": "image_url", "image_url": {"url": "data:,"}}], [], [1], None):
        with pytest.raises(openai.BadRequestError):
            moderate(input=unusable)


def test_a_wrong_key_is_refused_in_every_format(server):
    for headers in ({}, {"Authorization": "Bearer é"}, {"Authorization": KEY}):
        assert server.post("/v1/predict", {"texts": []}, headers=headers).status_code == 401
    assert server.post("/v1/predict", {"texts": []}, headers={"X-Goog-Api-Key": KEY}).status_code == 200
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY[:-1]).moderations.create(input="Hi")
    with google_client(server, key=f"{KEY}-not") as client:
        with pytest.raises(HttpError, match="API key"):
            analyze(client, "Hi").execute()
        assert "API key" in in_a_batch(client, {"only": "Hi"})["only"].reason


WORDS = st.sampled_from(["texts", "input", "comment", "text", "type", "requestedAttributes", "TOXICITY", "\ud83d", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | WORDS | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(value=VALUES, noise=st.binary(max_size=20))
def test_no_request_fails_the_server(server, value, noise):
    comment = {"comment": {"text": "Hi"}, "requestedAttributes": {"TOXICITY": {}}}
    contents = [("/v1/predict", {"texts": value}), ("/v1/moderations", {"input": value})]
    contents += [(ANALYZE, comment | {key: value}) for key in [*comment, "languages", "clientToken"]]
    for path, content in [*contents, (ANALYZE, comment | {"comment": {"text": value}})]:
        assert server.post(path, data=json.dumps(content)).status_code in (200, 400)
    assert server.post(ANALYZE, data=noise + b"[" * 5000).status_code == 400
    part = b"--b\nContent-Type: application/http\nContent-ID: <%s>\n\n%s\n--b--" % (noise, noise)
    for body in (part, part[:-5], noise):
        answer = server.post("/batch", data=body, headers={"Content-Type": "multipart/mixed; boundary=b"})
        assert answer.status_code == 400 or "HTTP/1.1 400" in answer.text
