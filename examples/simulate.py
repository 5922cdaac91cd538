"""Write the files of the docs' recipes to the current folder. Every value is simulated."""

import numpy as np
import polars as pl

rng = np.random.default_rng(0)


def scored(rows, share, apart):
    """Truth, and its probability given a Gaussian signal."""
    truth = rng.random(rows) < share
    signal = rng.normal(apart * truth)
    odds = share / (1 - share) * np.exp(apart * signal - apart**2 / 2)
    return truth, (odds / (1 + odds)).round(5)


fraud, risk = scored(20_000, 0.02, 3)
payments = {
    "day": np.datetime64("2026-01-01") + np.arange(20_000) // 250,
    "amount": rng.lognormal(4, 1, 20_000).round(2),
    "risk": risk,
    "outcome": np.where(fraud, "fraud", "ok"),
}
pl.DataFrame(payments).write_csv("payments.csv")

ill = (rng.random(200) < 0.3).repeat(2)
level = np.exp(rng.normal(4, 0.5, 200).repeat(2) - ill + rng.normal(0, 0.2, 400))
visits = {
    "patient": np.arange(200).repeat(2),
    "marker": level.round(1),
    "ill": np.where(ill, "yes", "no"),
}
pl.DataFrame(visits).write_csv("visits.csv")

shares = {"sport": 0.3, "politics": 0.2, "science": 0.05, "chess": 0.01}
tags = {tag: scored(1500, share, 2.5) for tag, share in shares.items()}
documents = [
    {
        "tags": [tag for tag, (truth, _) in tags.items() if truth[row]],
        "scores": {tag: scores[row] for tag, (_, scores) in tags.items()},
    }
    for row in range(1500)
]
pl.DataFrame(documents).write_ndjson("documents.jsonl")

for name in ("messages.csv", "messages-next-week.csv"):
    parts = []
    for language, rows, apart in [("en", 6000, 3.5), ("fr", 3000, 3), ("sw", 1500, 2)]:
        abusive, score = scored(rows, 0.08, apart)
        # The model is shy in the language that it saw least.
        score = score**3 if language == "sw" else score
        parts.append(pl.DataFrame({"language": language, "score": score, "abusive": abusive}))
    pl.concat(parts).write_csv(name)

spam, score = scored(50_000, 0.01, 3.5)
posts = pl.DataFrame({"post": np.arange(50_000), "score": score})
posts.write_csv("posts.csv")
posts.select("post", spam=spam).write_csv("posts-truth.csv")

# Each category has a model of its own, and so a scale of its own.
categories = {"spam": (0.04, 3), "abuse": (0.02, 3.5), "leak": (0.005, 2.5)}
checks = {name: scored(8000, *shape) for name, shape in categories.items()}
unsafe = np.any([truth for truth, _ in checks.values()], axis=0)
columns = {f"p_{name}": scores for name, (_, scores) in checks.items()}
pl.DataFrame({"unsafe": unsafe, **columns}).write_csv("prompts.csv")

grade = rng.choice(4, 2000, p=[0.15, 0.35, 0.35, 0.15])
essays = {
    "grade": np.array(["poor", "fair", "good", "great"])[grade],
    "judge": (4 + rng.normal(grade, 0.7)).round(2),
}
pl.DataFrame(essays).write_csv("essays.csv")

for month, start, share in (("april", "2026-04-01", 0.02), ("may", "2026-05-01", 0.04)):
    signal = rng.normal(3 * (rng.random(30_000) < share))
    odds = 0.02 / 0.98 * np.exp(3 * signal - 4.5)
    later = {
        "day": np.datetime64(start) + np.arange(30_000) // 1000,
        "risk": (odds / (1 + odds)).round(5),
        "risk_v2": (100 * rng.normal(signal, 0.2)).round(),
    }
    pl.DataFrame(later).write_csv(f"payments-{month}.csv")

# A detector finds most of the objects in 300 images, and sees some that are not there.
right, confidence = scored(3000, 0.4, 2.5)
boxes = {
    "image": rng.integers(300, size=3000),
    "class": rng.choice(["helmet", "vest", "boot"], 3000),
    "right": right,
    "confidence": np.where(right & (rng.random(3000) < 0.1), np.nan, confidence),
}
pl.DataFrame(boxes, nan_to_null=True).write_csv("boxes.csv")

ease = rng.normal(size=4000)
questions = {}
for model, skill in {"small": 0.5, "medium": 1.1, "large": 1.6}.items():
    merit = ease + skill + rng.normal(0, 0.4, 4000)
    questions[f"correct_{model}"] = merit + rng.logistic(0, 0.3, 4000) > 0
    questions[f"confidence_{model}"] = (1 / (1 + np.exp(-2 * merit))).round(4)
pl.DataFrame(questions).write_csv("questions.csv")

region = rng.integers(3, size=12_000)
chance = 1 / (1 + np.exp(-rng.normal(0.5 * region - 0.8, 1.5)))
loans = {
    "region": np.array(["north", "east", "south"])[region],
    "score": chance.round(4),
    "repaid": rng.random(12_000) < chance,
}
pl.DataFrame(loans).write_csv("loans.csv")

# The old rule's flags were all reviewed, and one in twenty of the rest. A model judged every row.
fraud, risk = scored(40_000, 0.03, 2.5)
is_reviewed = (risk >= 0.3) | (rng.random(40_000) < 0.05)
reviews = {
    "risk": risk,
    "fraud": np.where(is_reviewed, fraud, np.nan),
    "judge": np.where(rng.random(40_000) < np.where(fraud, 0.9, 0.01), "fraud", "ok"),
}
pl.DataFrame(reviews, nan_to_null=True).cast({"fraud": int}).write_csv("reviews.csv")

# A router knows four intents. A fifth of the requests are about something else.
intents = np.array(["balance", "card", "loan", "transfer", "other"])
intent = rng.integers(5, size=3000)
odds = np.exp(1.5 * (rng.normal(size=(3000, 5)) + 3 * np.eye(5)[intent]))[:, :4]
chances = (odds / odds.sum(axis=1, keepdims=True)).round(4)
columns = {f"p_{name}": chances[:, place] for place, name in enumerate(intents[:4])}
pl.DataFrame({"intent": intents[intent], **columns}).write_csv("requests.csv")

# Twelve hosts are scored every five minutes for a week. Faults last hours, and spikes one row.
is_faulty = np.zeros((12, 2016), dtype=bool)
for host, onset in zip(rng.integers(12, size=45), rng.integers(2000, size=45), strict=True):
    is_faulty[host, onset : onset + 30] = True
is_spike = rng.random(is_faulty.shape) < 0.005
metrics = {
    "host": np.char.add("web-", np.arange(12).astype(str)).repeat(2016),
    "time": np.tile(np.datetime64("2026-03-01", "ms") + 300_000 * np.arange(2016), 12),
    "score": (rng.normal(2 * is_faulty + 5 * is_spike)).round(2).ravel(),
    "fault": is_faulty.ravel(),
}
pl.DataFrame(metrics).write_csv("metrics.csv")
