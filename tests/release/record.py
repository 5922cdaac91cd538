"""Record a release, once, with that release installed: python -m tests.release.record NAME FORMAT

Use the oldest dependencies allowed, since scikit-learn opens its older pickles but not its newer.
"""

import contextlib
import json
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import cutline
from tests.release import calls, commands, surface

HERE = Path(__file__).parent.resolve()


def observe():
    """All that is pinned. Wording is not, so findings keep only their code and gravity."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        runs = commands.runs()
    return {
        "signatures": surface.signatures(),
        "members": surface.members(),
        "flags": surface.flags(),
        "values": without_wording(calls.values()),
        "runs": without_wording(runs),
    }


def without_wording(value):
    if isinstance(value, dict):
        return {key: without_wording(item) for key, item in value.items() if key != "message"}
    return [without_wording(item) for item in value] if isinstance(value, list) else value


def write_pickles(folder):
    for sample in folder.glob("*.json"):
        sample.with_suffix(".pickle").write_bytes(pickle.dumps(cutline.load(sample)))
    for name, (estimator, truth) in calls.ESTIMATORS.items():
        fitted = estimator.fit(calls.FEATURES, truth)
        decisions = np.asarray(fitted.predict(calls.FEATURES)).tolist()
        (folder / f"estimator-{name}.pickle").write_bytes(pickle.dumps((fitted, decisions)))


def one_case_a_line(record):
    sections = []
    for section, cases in record.items():
        lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in cases.items()]
        sections.append(f'"{section}": {{\n' + ",\n".join(lines) + "\n}")
    return "{\n" + ",\n".join(sections) + "\n}\n"


if __name__ == "__main__":
    name, file_format = sys.argv[1:]
    warnings.simplefilter("ignore", cutline.CutlineWarning)
    with (HERE / f"{name}.json").open("x") as file:
        file.write(one_case_a_line(observe()))
    write_pickles(HERE.parent / "saved" / file_format)
