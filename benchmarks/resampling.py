"""The speed of `validate`: python -m benchmarks.resampling"""

from rapidstats import Bootstrap

import cutline
from benchmarks.timing import print_table, scored_rows, seconds


def rows():
    truth, scores = scored_rows(100_000, 0.1)
    ours = seconds(lambda: cutline.validate(truth, scores, n_resamples=500), 3)
    peer = seconds(lambda: Bootstrap(iterations=500, seed=0).max_ks(truth, scores), 2)
    yield (
        "100,000 rows, 500 resamples",
        f"{peer / ours:.0f}x faster than rapidstats' `Bootstrap.max_ks`",
    )
    truth, scores = scored_rows(10_000_000, 0.1)
    whole, once = (seconds(lambda f=f: f(truth, scores)) for f in (cutline.validate, cutline.tune))
    yield "10 million rows", f"{whole / once:.0f}x one `tune`"


if __name__ == "__main__":
    print_table(["`validate` on", "Whole call"], rows())
