"""Seeded damage to files, rules and constraints ends only in results or Cutline's own errors."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest

import cutline
from cutline.cli.files.delimited import sniff
from cutline.cli.files.text import open_text
from cutline.cli.flags import Format
from tests.cli.files.test_opening import COLUMNS, FORMS
from tests.test_saved import SAMPLES, use

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")
# Raise this for a longer hunt.
EFFORT = int(os.environ.get("CUTLINE_FUZZ", 1))
PIECES = [
    *(bytes([byte]) for byte in b',;\t|"\n\r\0 %-.{}[]:\\\xff\x1f'),
    *(
        b"nan",
        b"inf",
        b"1e999",
        b"null",
        b"label",
        b"score",
        b"9" * 30,
        b"\xef\xbb\xbf",
        b"\\ud800",
    ),
]
VALUES = [None, True, -1, 0, 10**30, 10**400, 1e308, 0.5, "", "nan", "inf", "\ud800", [], [[]], {}]


def damaged(content, rng):
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(content))
        removed = rng.choice([0, 0, 1, 1, 5, len(content)])
        content[at : at + removed] = rng.choice([b"", rng.choice(PIECES), rng.randbytes(1)])
    return bytes(content)


@pytest.mark.parametrize("form", FORMS)
def test_the_reader(run, tmp_path, form):
    rng, file = random.Random(form), tmp_path / "f"
    cutline.Rule(0.3).save(rule := tmp_path / "rule.json")
    for _ in range(4 * EFFORT):
        file.write_bytes(damaged(FORMS[form], rng))
        assert run("tune", file, *rng.choice([COLUMNS, ()]), "--no-validate").status in (0, 2)
        output = tmp_path / f"out.{rng.choice(['csv', 'jsonl', 'parquet', 'xlsx'])}"
        assert run("apply", rule, file, "--score", "score", "-o", output).status in (0, 2)


def test_the_fast_csv_path_reads_what_the_strict_one_does(tmp_path):
    rng, compared = random.Random(0), 0
    content = 'a,b,c\n1,"x",2\n3,,"4"\r\n5,y z,6\n"7,8","a ""b"" c",9\n'
    for _ in range(400 * EFFORT):
        (file := tmp_path / "f").write_bytes(damaged(content, rng))
        with suppress(cutline.InputError):
            layout = sniff(open_text(file, "f", None), Format(), ["a"])
            fast = layout.scan(tmp_path).collect().rows()
            compared += 1
            try:
                strict = [record.cells for record in layout.rows()]
            except cutline.InputError as error:
                pytest.fail(f"{file.read_bytes()} was read despite: {error}")
            assert stripped(fast) == stripped(strict), file.read_bytes()
    assert compared > 50


def stripped(rows):
    return [[cell.strip() for cell in row] for row in rows]


def with_one_value_replaced(content, rng):
    holder = root = json.loads(content)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85):
            holder[key] = rng.choice(VALUES)
            return json.dumps(root).encode()
        holder = holder[key]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_the_rule_loader(tmp_path, sample: Path):
    rng = random.Random(sample.stem)
    tries = 150 * EFFORT
    refused = 0
    for _ in range(tries):
        damage = rng.choice([damaged, with_one_value_replaced])
        (tmp_path / "rule.json").write_bytes(damage(sample.read_bytes(), rng))
        try:
            rule = cutline.load(tmp_path / "rule.json")
        except cutline.InputError:
            refused += 1
            continue
        # What opens must be sound: it is the same once saved again, and using it is no crash.
        rule.save(tmp_path / "again.json")
        assert cutline.load(tmp_path / "again.json").to_json() == rule.to_json()
        assert repr(rule).startswith(f"<{type(rule).__name__}: ")
        with suppress(cutline.InputError):
            use(sample.stem, rule)
        with suppress(cutline.InputError):
            rule.to_sql("s_*")
    # Only the loader's own refusals count, and some damage is harmless, as to a message.
    assert tries / 2 < refused < tries


def test_the_constraint_parser():
    rng, outcomes = random.Random(0), set()
    texts = ["precision>=0.9", "fpr <= 1%; flagged<=2", "f0.5>1e-1 and mcc_macro>=-.5", "f2<1"]
    for _ in range(1500 * EFFORT):
        text = damaged(rng.choice(texts), rng).decode(errors="replace")
        try:
            outcomes.add(type(cutline.tune([0, 1, 0, 1], [1, 2, 3, 4], subject_to=text)))
        except (cutline.InputError, cutline.InfeasibleError) as error:
            outcomes.add(type(error))
    assert outcomes == {cutline.Rule, cutline.InputError, cutline.InfeasibleError}
