"""What `--help` shows, and that Python can do whatever an option does."""

import inspect
import re
import shlex
from dataclasses import fields

import pandas as pd
import pytest
from typer.main import get_command

import mtlhate
from mtlhate import Detector
from mtlhate.cli.main import app
from mtlhate.tables import TableOptions
from tests.support import FORUM, cli, page, write_config


def commands_in(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_in(command, f"{name} ")
        else:
            yield prefix + name, command


COMMANDS = dict(commands_in(get_command(app)))
CALLS = re.findall(r"^\| `mtlhate ([a-z ]*[a-z])(.*?)` \|(.*?)\|", page("commands.md"), re.MULTILINE)
FOR_FILES = {"encoding", "quoted", "header", "sheet"}  # which a pipe refuses


def keywords_of(name):
    """The parameters of a public call, with those that its `**options` stand for."""
    call = getattr(Detector, name.removeprefix("Detector.")) if "." in name else getattr(mtlhate, name)
    keywords = set(inspect.signature(call).parameters)
    if "table_options" in keywords:
        keywords |= {field.name for field in fields(TableOptions)}
    if "load_options" in keywords:
        keywords |= keywords_of("Detector.load")
    return keywords


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_a_whole_summary_and_examples_that_parse(name):
    command, (*group, _) = COMMANDS[name], name.split()
    summary = " ".join(command.help.partition("\n\n")[0].split())
    assert summary in " ".join(cli(*group, "-h").ok().out.split())
    sentences = [summary, *(parameter.help for parameter in command.params)]
    assert [text for text in sentences if not re.fullmatch(r"[A-Z].*\.", text)] == []

    shown = cli(*name.split(), "-h").ok().out
    assert shown == cli(*name.split(), "--help").out
    examples = re.findall(rf"^ +mtlhate {name}\b([^<\n]*)", shown.partition("Example:")[2], re.MULTILINE)
    assert examples
    for arguments in examples:
        command.make_context(name, shlex.split(arguments))


@pytest.mark.parametrize(("name", "arguments", "calls"), CALLS)
def test_every_option_is_a_keyword_of_the_call_that_the_manual_names(name, arguments, calls):
    options = {
        max(parameter.opts, key=len).removeprefix("--").replace("-", "_")
        for parameter in COMMANDS[name].params
        if parameter.param_type_name == "option"
    }
    keywords = {keyword for call in re.findall(r"`(.+?)`", calls) for keyword in keywords_of(call)}
    assert options - {"json"} - (FOR_FILES if "-o -" in arguments else set()) - keywords == set()


def test_the_manual_names_a_call_for_every_command():
    assert {name for name, _, calls in CALLS if "`" in calls} == COMMANDS.keys() - {"demo"}


def test_the_keywords_for_loading_take_effect(run, tmp_path):
    posts, output = tmp_path / "posts.csv", tmp_path / "out.csv"
    FORUM.assign(post=FORUM["post"] + " Zorblins of the far hills, and so on.")[:40].to_csv(posts)
    mtlhate.score_file(run, posts, output, verdict="mean", review_at=0.5, precision="fp32", device="cpu")
    expected = Detector.load(run, verdict="mean", review_at=0.5, device="cpu").predict(pd.read_csv(posts)["post"])
    pd.testing.assert_frame_equal(pd.read_csv(output)[list(expected)], expected, atol=1e-4)

    result = mtlhate.evaluate(run, posts, verdict="mean", against=run, against_verdict="mv", device="cpu")
    assert (result["verdict"]["name"], result["against"]["verdict"]["name"]) == ("mean", "mv")


def test_a_loaded_detector_refuses_the_keywords_for_loading(run):
    detector = Detector.load(run)
    with pytest.raises(mtlhate.MtlhateError, match="already loaded"):
        mtlhate.score_file(detector, "posts.csv", "out.csv", remove_at=0.9)
    with pytest.raises(mtlhate.MtlhateError, match="already loaded"):
        mtlhate.audit(detector, "posts.csv", verdict="mean")


def test_a_plan_trains_nothing(tmp_path, encoder):
    config = write_config(tmp_path, encoder, experiment={"runs": str(tmp_path / "runs")})
    runs = mtlhate.run_experiment(config, plan=True)
    assert runs.attrs["summary"].startswith(f"{len(runs)} runs, {len(runs)} to train")
    assert not list(tmp_path.rglob("metrics.json"))
