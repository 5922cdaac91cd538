"""A service that has only NumPy."""

import subprocess
import sys

from tests.test_saved import SAMPLES

ONLY_NUMPY = """
import sys

class Refuser:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "numpy", "cutline"}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Refuser())
import cutline

for path in sys.argv[1:]:
    rule = cutline.load(path)
    if rule._needs.features:
        rule.predict({"x": [1.0], "colour": ["red"]})
    elif rule._needs.stages:
        rule.predict({"small": 0.2})
    elif rule._needs.has_images:
        rule.predict([[0.1, 0.9]])
    elif rule._score_pair or rule._needs.has_alarms:
        rule.predict([0.1, 0.9])
    elif not rule._needs.has_one_score:
        rule.predict([[0.9, 0.05, 0.05]])
    else:
        rule.predict([0.3], data={"amount": [5]}, by=["en"] if rule._needs.segments else None)
print("decided")
"""


def test_loading_and_predicting_need_only_numpy():
    assert subprocess.check_output([sys.executable, "-c", ONLY_NUMPY, *SAMPLES]) == b"decided\n"
