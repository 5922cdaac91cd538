"""Ways of choosing a cut from a tally.

The modules share these terms:

- *Cut* k flags the first k bins of a tally. A *threshold* is a score that makes a cut.
- A *key* is whatever gets a threshold of its own: a group, a label, a class or a score.
- *Merit* is the measure, signed so that greater is better.
- A *curve* is an estimate of P(positive | score). *Expected* counts are those that it implies.
- A *margin* is the default method's allowance for sampling error in a constraint. A *guarantee*
  is a test of the constraints at a level that the user sets. *Risk* is the level of either.
- A model's *evidence* is its marginal likelihood. The class `Evidence` is unrelated.
"""
