"""A formula joined to the columns of a table, ready to be fitted."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.cli.formula import Expression, FormulaError, parse_equation, parse_expression
from wavesim.readers import MissingColumnError, ReadError, Table
from wavesim.readers.errors import printable, quoted


class Regression:
    """The rows of a table that a model can use.

    Attributes:
        left: The model's measured side, which uses only columns.
        right: Its fitted side.
        columns: The position in the table of each name that is a column.
        data: Those columns, without the rows that have a gap in any of them.
        observed: The left side at each of those rows.
        weights: What multiplies each residual, or None.
        notes: A sentence for each thing that was left out or inferred.
    """

    def __init__(
        self,
        table: Table,
        model: str,
        starts: Mapping[str, float],
        *,
        names: Sequence[str] = (),
        weights: str | None = None,
        sigma: str | None = None,
    ) -> None:
        """`names` are for the table's columns in order. Give at most one of the weightings."""
        self.table, self.notes = table, list(table.notes)
        if len(names) > table.shape[1] or len(set(names)) < len(names):
            raise FormulaError(
                f"--columns takes at most {table.shape[1]} different names, one for each column of "
                f"{table.source}, not {quoted(' '.join(names))}."
            )
        context: dict[str, Any] = {
            "headings": table.columns,
            "is_defined": lambda name: name in starts or name in names or name in table.columns,
        }
        self.left, self.right = parse_equation(model, **context)
        spread = weights or sigma
        weighting = [parse_expression(spread, **context)] if spread else []
        self._check_parameters(starts, [self.left, *weighting])

        used = [n for e in (self.left, self.right, *weighting) for n in e.names if n not in starts]
        self.columns = self._find_columns(list(dict.fromkeys(used)), names)
        self.rows, self.data = self._complete_rows()
        self.observed = self._finite(self.left, {}, "Leave that row out, or change the model")
        self._finite(self.right, starts, "Choose another --start")
        self.weights = self._weights(weighting[0], inverse=not weights) if weighting else None

    @property
    def inputs(self) -> list[str]:
        """The names of the columns on the right."""
        return [name for name in self.right.names if name in self.columns]

    def label(self, name: str) -> str:
        """A column's heading and unit."""
        index = self.columns[name]
        heading, unit = self.table.columns[index], self.table.units[index]
        heading = heading if self.table.has_header else name
        return heading if heading.rstrip(")] ").endswith(unit) else f"{heading} ({unit})"

    def _check_parameters(self, starts: Mapping[str, float], measured: list[Expression]) -> None:
        for name in starts:
            for expression in measured:
                if name in expression.names:
                    raise FormulaError(
                        f"{quoted(expression.text)} may use only columns, but {quoted(name)} is a "
                        "parameter. Keep parameters on the right of the model's '='."
                    )
            if name not in self.right.names:
                raise FormulaError(
                    f"{quoted(name)} has a value, but {quoted(self.right.text)} does not use it. "
                    "Check its spelling and case."
                )
        if not self.left.names:
            raise FormulaError(
                f"The model's left side, {quoted(self.left.text)}, must name a measured column."
            )

    def _find_columns(self, used: list[str], names: Sequence[str]) -> dict[str, int]:
        names = names or self._implied_names(used)
        columns: dict[str, int] = {}
        for name in used:
            try:
                index = names.index(name) if name in names else self.table.index(name)
            except MissingColumnError as error:
                if name in self.table:
                    raise
                advice = f" If it is a parameter, add {quoted(name + '=1')} to --start."
                raise FormulaError(
                    f"{error}{advice * (name not in self.left.names)} "
                    "--columns gives the columns names of your own."
                ) from None
            other = next((n for n, i in columns.items() if i == index), None)
            if other is not None and other.casefold() == name.casefold():
                raise FormulaError(
                    f"{quoted(other)} and {quoted(name)} both match the column "
                    f"{quoted(self.table.columns[index])} of {self.table.source}. Spell them "
                    "alike, or check that no column is missing."
                )
            columns[name] = index
        return columns

    def _implied_names(self, used: list[str]) -> list[str]:
        """Two columns with no headings are x and y, provided that the first is in order."""
        table = self.table
        if table.has_header or table.shape[1] != 2 or any(name in table for name in used):
            return []
        if len(used) != 2 or len(self.left.names) != 1:
            return []
        first = table.numbers(0)
        if np.any(np.diff(first[np.isfinite(first)]) < 0):
            return []
        self.notes.append(
            f"The file has no headings, so {quoted(used[1])} is its first column and "
            f"{quoted(used[0])} its second. --columns says otherwise."
        )
        return used[::-1]

    def _complete_rows(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        table = self.table
        data = {name: table.numbers(index) for name, index in self.columns.items()}
        complete = np.ones(len(table), bool)
        for name, values in data.items():
            gaps, infinite = np.isnan(values), np.isinf(values)
            if gaps.all():
                heading = quoted(table.columns[self.columns[name]])
                raise ReadError(f"The column {heading} of {table.source} has no values.")
            if infinite.any():
                row = int(infinite.argmax())
                raise ReadError(
                    f"{table.place(row, self.columns[name])}: {values[row]} cannot be fitted. "
                    "Correct it, or if it marks a gap pass",
                    ("missing", str(values[row])),
                )
            complete &= ~gaps
        if not complete.any():
            listed = " and ".join(map(quoted, data))
            raise ReadError(f"No row of {table.source} has values for all of {listed}.")
        if skipped := int(np.sum(~complete)):
            self.notes.append(
                f"Skipped {skipped:,} of {len(table):,} rows for missing values, starting at "
                f"{table.place(int(complete.argmin()))}."
            )
        return np.flatnonzero(complete), {name: values[complete] for name, values in data.items()}

    def evaluate(self, expression: Expression, parameters: Mapping[str, Any]) -> np.ndarray:
        """The value of `expression` at each row."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(expression({**self.data, **parameters}).numpy(), self.rows.shape)

    def _finite(
        self, expression: Expression, parameters: Mapping[str, float], advice: str
    ) -> np.ndarray:
        values = self.evaluate(expression, parameters)
        self._refuse(~np.isfinite(values), expression, values, parameters, advice)
        return values

    def _weights(self, expression: Expression, *, inverse: bool) -> np.ndarray:
        values = self._finite(expression, {}, "Each row needs a finite weight")
        if inverse:
            self._refuse(values <= 0, expression, values, {}, "--sigma must be above zero")
            return 1 / values
        self._refuse(values < 0, expression, values, {}, "--weights cannot be negative")
        return values

    def _refuse(
        self,
        wrong: np.ndarray,
        expression: Expression,
        values: np.ndarray,
        parameters: Mapping[str, float],
        advice: str,
    ) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            known = {**{name: column[row] for name, column in self.data.items()}, **parameters}
            where = ", ".join(
                f"{quoted(name)[1:-1]} = {known[name]:g}" for name in expression.names
            )
            raise FormulaError(
                f"{self.table.place(self.rows[row])}: {quoted(expression.text)} is {values[row]:g}"
                f"{f' for {where}' * bool(where)}. {advice}."
            )

    def fit(self, parameters: Mapping[str, ws.Parameter], **options: Any) -> ws.fitting.FitResult:
        """The result of `ws.fit`, to which the options go."""
        free = sum(not parameter.fixed for parameter in parameters.values())
        if len(self.rows) < free:
            raise ReadError(
                f"{self.table.source} has only {len(self.rows)} complete rows for {free} "
                "parameters. Add rows, or hold some parameters with --fix."
            )
        data = {name: ws.asarray(self.data[name]) for name in self.inputs}
        right = self.right
        return ws.fit(
            lambda **values: right({**data, **values}),
            parameters,
            observed=self.observed,
            weights=self.weights,
            **options,
        )

    def plot(self, path: Path, result: ws.fitting.FitResult) -> None:
        """Draw the fit against its one input, or else against the fitted values."""
        inputs, left = self.inputs, self.left
        result.plot(
            path,
            x=self.data[inputs[0]]
            if len(inputs) == 1
            else self.evaluate(self.right, result.values),
            xlabel=printable(self.label(inputs[0]) if len(inputs) == 1 else "fitted value"),
            ylabel=printable(self.label(left.names[0]) if len(left.steps) == 1 else left.text),
        )
