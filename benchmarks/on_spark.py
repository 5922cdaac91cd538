"""`tune` on Spark beside MLlib's exact curve: python -m benchmarks.on_spark"""

import os
import tempfile

import polars as pl
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import cutline
from benchmarks.out_of_core import write_parts
from benchmarks.timing import print_table, seconds


def mllib_best_f1(frame):
    """PySpark's wrapper has no F1 by threshold, so the JVM's class is called; nothing is binned."""
    jvm, pairs = frame.sparkSession._jvm, frame.select("score", F.col("label").cast("double"))
    encoders = jvm.org.apache.spark.sql.Encoders
    as_pairs = encoders.tuple(encoders.scalaDouble(), encoders.scalaDouble())
    # Given a data frame, the class would use 1,000 bins; so it gets an RDD, and 0 for none.
    rdd = getattr(pairs._jdf, "as")(as_pairs).rdd()
    metrics = jvm.org.apache.spark.mllib.evaluation.BinaryClassificationMetrics(rdd, 0)
    curve = frame.sparkSession._jsparkSession.createDataset(metrics.fMeasureByThreshold(), as_pairs)
    best = DataFrame(curve.toDF(), frame.sparkSession).agg(F.max("_2")).first()[0]
    metrics.unpersist()
    return best


if __name__ == "__main__":
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.memory": "14g",
        "spark.ui.showConsoleProgress": "false",
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    with tempfile.TemporaryDirectory() as folder:
        write_parts(folder, range(2))
        frame, values = spark.read.parquet(folder), []
        ours = seconds(
            lambda: values.append(cutline.tune("label", "score", data=frame, method="exact").value),
            2,
        )
        print(f"tune took {ours:.1f} s. MLlib takes minutes, so it runs once.", flush=True)
        theirs = seconds(lambda: values.append(mllib_best_f1(frame)), 1)
        values.append(
            cutline.tune("label", "score", data=pl.read_parquet(folder), method="exact").value
        )
    print_table(
        ["`tune`", "MLlib, no binning", "Faster by"],
        [[f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}x"]],
    )
    assert max(values) - min(values) < 1e-12, values
