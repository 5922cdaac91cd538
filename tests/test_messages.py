"""Messages are made of typed parts, so nothing in a user's text is taken for an option or a row."""

import pickle

import pytest

import cutline
from cutline.cli.app import main


def errors_of(capsys, *arguments):
    """Not the ``run`` fixture, which takes these very words for a sign of a fault."""
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, arguments)))
    assert exit.value.code == 2
    return capsys.readouterr().err


@pytest.mark.parametrize("name", ["risk at index 99", "at index 0", "`by`", "{0} %s"])
@pytest.mark.parametrize("command", ["tune", "apply"])
def test_a_column_name_stays_as_it_is(name, command, tmp_path, capsys):
    (file := tmp_path / "f.csv").write_text(f"y,{name}\n1,0.9\n0,\n0,0.1\n")
    cutline.Rule(0.5).save(rule := tmp_path / "rule.json")
    arguments = [rule, file] if command == "apply" else [file, "--label", "y"]
    errors = errors_of(capsys, command, *arguments, "--score", name)
    assert f'Column "{name}" has a missing value (NaN) on line 3.' in errors


@pytest.mark.parametrize("label", ["`spam`", '`method="x"`', "a b"])
def test_a_class_stays_as_it_is_and_the_remedy_works(label, tmp_path, capsys, run):
    columns = "--label", "y", "--score", "s"
    cell = label.replace('"', '""')
    (file := tmp_path / "f.csv").write_text(f'y,s\n"{cell}",0.9\nok,0.1\n')
    errors = errors_of(capsys, "tune", file, *columns)
    assert f"""holds "{label}" and "ok". Say which is positive: --positive '{label}' """ in errors
    remedied = run("tune", file, *columns, "--positive", label, "--no-validate", "--json")
    assert remedied.json["value"] == 1


def test_a_finding_on_a_group_keeps_both_its_name_and_its_flag(tmp_path, run):
    rows = "".join(f"{row % 2},{row % 2 / 2 + row / 99},`a`\n" for row in range(20))
    (file := tmp_path / "f.csv").write_text("y,s,g\n" + rows)
    found = run(
        "tune", file, "--label", "y", "--score", "s", "--by", "g", "--method", "prior", "--json"
    ).json
    (message,) = (own["message"] for own in found["findings"] if own["code"] == "prior_mismatch")
    assert message.startswith('Group "`a`": ')
    assert "Leave out --method" in message


def test_python_gets_its_own_words_even_from_another_process():
    with pytest.raises(cutline.InputError) as caught:
        cutline.tune([0, 1], [0.5, None])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert "fill it in, or leave such rows out with `drop_missing=True`." in str(copy)
    assert copy.message.parts == caught.value.message.parts


def test_a_findings_message_is_plain_text():
    with pytest.warns(cutline.CutlineWarning):
        *_, finding = cutline.tune([0, 1], [0.1, 0.9], method="prior").findings
    assert type(finding.message) is str
    assert "`method`" in finding.message
