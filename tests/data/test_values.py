"""When two values are one."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cutline
from cutline.data.names import name_key
from tests.samples import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cutline.CutlineWarning")


TRUTH, SCORES = gaussian(400, 0.3)


HALF = np.arange(400) % 2


SHIFTED = SCORES + HALF


MIDNIGHT = datetime(2024, 3, 1)


@pytest.mark.parametrize(
    "forms",
    [
        [7, 7.0, "7", "7.0", np.uint8(7), Decimal("7.00"), np.float32(7)],
        ["fr", "FR", " Fr\xa0"],
        [True, 1, "true", "TRUE", np.True_, 1.0],
        [2**62 + 1, str(2**62 + 1), Decimal(2**62 + 1)],
        [
            date(2024, 3, 1),
            MIDNIGHT,
            "2024/3/1",
            np.datetime64(MIDNIGHT, "ns"),
            "2024-03-01T00:00Z",
        ],
        [
            datetime(2024, 3, 1, 18, tzinfo=UTC),
            pd.Timestamp("2024-03-01 10:00", tz="America/Los_Angeles"),
            "2024-03-01 10:00:00.000 -0800",
            "2024-03-01 18:00:00 UTC",
        ],
    ],
)
def test_one_value_has_one_key(forms):
    assert len(set(map(name_key, forms))) == 1


def test_different_values_have_different_keys():
    values = [
        7,
        "007",
        "a",
        "b",
        2**62,
        2**62 + 1,
        0.5,
        "2024-03-01",
        "2024-03-01 00:00:01",
        "2024-13-01",
    ]
    assert len(set(map(name_key, values))) == len(values)


MOMENTS = pl.Series([MIDNIGHT, datetime(2024, 3, 1, 9, 30)]).gather(HALF)


GROUPS = {
    "nanoseconds": (MOMENTS.dt.cast_time_unit("ns"), MOMENTS.cast(pl.String)),
    "zoned": (MOMENTS.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"), MOMENTS),
    "booleans": (pl.Series(HALF == 1), pl.Series(HALF)),
    "words for booleans": (pl.Series(HALF == 1).cast(pl.String), pl.Series(HALF * 1.0)),
    "large ids": (pl.Series(2**62 + HALF), pl.Series(2**62 + HALF).cast(pl.String)),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_a_group_is_found_again_in_any_form_and_engine(kind):
    expected = cutline.tune(TRUTH, SHIFTED, by=HALF).predict(SHIFTED, by=HALF).tolist()
    first, second = (pl.DataFrame({"y": TRUTH, "s": SHIFTED, "g": each}) for each in GROUPS[kind])
    gappy = pl.concat(
        [first, first.head(1).with_columns(pl.lit(None, first["g"].dtype).alias("g"))]
    )
    for data in (gappy, gappy.to_arrow(), gappy.lazy(), first.to_pandas()):
        rule = cutline.tune("y", "s", by="g", data=data, drop_missing=True)
        for table in (first, second):
            assert rule.predict("s", data=table).tolist() == expected
            assert rule.predict("s", data=table.lazy()).collect()["decision"].to_list() == expected
