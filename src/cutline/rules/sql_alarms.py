"""Where alarms start, as a query with window functions."""

from collections.abc import Sequence
from dataclasses import dataclass

from cutline.rules.sql import Sql


@dataclass(frozen=True)
class AlarmQuery:
    """Its fields name the columns of the score, of the series if any, and of the order."""

    sql: Sql
    score: str
    series: str | None
    order: Sequence[str]

    def _over(self, n_before: int) -> str:
        """The window of a row and so many before it."""
        partition = f"PARTITION BY {self.sql.name(self.series)} " if self.series else ""
        order = ", ".join(map(self.sql.name, self.order))
        return (
            f"OVER ({partition}ORDER BY {order} ROWS BETWEEN {n_before} PRECEDING AND CURRENT ROW)"
        )

    def starts(self, is_high: str, hold: int, quiet: int, table: str) -> str:
        """One window function cannot hold another, so the condition comes from a subquery."""
        sql = self.sql
        n_high = f"SUM(CASE WHEN {is_high} THEN 1 ELSE 0 END) {self._over(hold - 1)}"
        n_held = f"SUM(alarm_condition) {self._over(quiet)}"
        source = ".".join(map(sql.identifier, table.split(".")))
        return (
            f"SELECT held.*, CASE WHEN {sql.is_no_number(sql.name(self.score))} THEN NULL "
            f"WHEN alarm_condition = 1 AND {n_held} = 1 THEN 1 ELSE 0 END AS decision "
            f"FROM (SELECT given.*, CASE WHEN {n_high} = {hold} THEN 1 ELSE 0 END "
            f"AS alarm_condition FROM {source} AS given) AS held"
        )
