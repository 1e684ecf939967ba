"""Sweeps a benchmark over sizes and providers, into a table and a plot. These need pandas and matplotlib."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any


class Benchmark:
    """One plot: a point for each of `x_vals`, on a line for each of `line_vals`.

    An x value goes to every argument in `x_names`, unless it is a tuple with a value for each. A line's value goes to
    `line_arg`, and `args` to every call. `styles` has a (colour, line style) for each line.
    """

    def __init__(
        self,
        x_names: Sequence[str],
        x_vals: Iterable[Any],
        line_arg: str,
        line_vals: Sequence[Any],
        line_names: Sequence[str],
        plot_name: str,
        args: dict[str, Any],
        xlabel: str = "",
        ylabel: str = "",
        x_log: bool = False,
        y_log: bool = False,
        styles: Sequence[tuple[str, str]] | None = None,
    ) -> None:
        self.x_names, self.x_vals = x_names, x_vals
        self.line_arg, self.line_vals, self.line_names = line_arg, line_vals, line_names
        self.plot_name, self.args = plot_name, args
        self.xlabel, self.ylabel = xlabel, ylabel
        self.x_log, self.y_log = x_log, y_log
        self.styles = styles

    def _labels(self) -> list[str]:
        return [f"{name} ({self.ylabel})" if self.ylabel else name for name in self.line_names]

    def _points(self) -> list[tuple[Any, ...]]:
        count = len(self.x_names)
        points = [tuple(x) if isinstance(x, tuple | list) else (x,) * count for x in self.x_vals]
        if wrong := [point for point in points if len(point) != count]:
            raise ValueError(f"{self.plot_name}: {wrong[0]} does not hold one value for each of {self.x_names}")
        if len(self.line_vals) != len(self.line_names):
            raise ValueError(f"{self.plot_name}: line_vals and line_names differ in length")
        return points


def _optional(module: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"perf_report needs it: pip install {error.name}", name=error.name) from None


def _with_range(result: Any) -> tuple[Any, Any, Any]:
    try:
        value, low, high = result
    except TypeError:
        return result, None, None
    return value, low, high


def _plot(pyplot: Any, bench: Benchmark, xs: list[Any], rows: list[list[tuple[Any, Any, Any]]]) -> Any:
    figure, axes = pyplot.subplots()
    for index, label in enumerate(bench._labels()):
        values, lows, highs = ([row[index][part] for row in rows] for part in range(3))
        colour, style = bench.styles[index] if bench.styles else (None, None)
        (line,) = axes.plot(xs, values, label=label, color=colour, linestyle=style)
        if None not in lows + highs:
            axes.fill_between(xs, lows, highs, color=line.get_color(), alpha=0.2)
    axes.set(title=bench.plot_name, xlabel=bench.xlabel or bench.x_names[0], ylabel=bench.ylabel)
    for is_logarithmic, set_scale in ((bench.x_log, axes.set_xscale), (bench.y_log, axes.set_yscale)):
        if is_logarithmic:
            set_scale("log")
    axes.legend()
    return figure


class Mark:
    """A function that measures one point, with the benchmarks to run it over."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def _run(
        self,
        bench: Benchmark,
        save_path: str,
        show_plots: bool,
        print_data: bool,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        pandas = _optional("pandas")
        pyplot = _optional("matplotlib.pyplot") if bench.plot_name and (show_plots or save_path) else None
        points, labels, rows = bench._points(), bench._labels(), []
        for point in points:
            given = dict(zip(bench.x_names, point, strict=True)) | bench.args | kwargs
            rows.append([_with_range(self.fn(**given, **{bench.line_arg: line})) for line in bench.line_vals])
        records = [(*point, *(value for value, _, _ in row)) for point, row in zip(points, rows, strict=True)]
        table = pandas.DataFrame(records, columns=[*bench.x_names, *labels])
        if diff_col and len(labels) == 2:
            table["Diff"] = table[labels[1]] - table[labels[0]]
        if print_data:
            print(f"{bench.plot_name}:\n{table.to_string()}")
        stem = os.path.join(save_path or "", bench.plot_name)
        if save_path:
            table.to_csv(f"{stem}.csv", index=False, float_format=f"%.{save_precision}f")
        if pyplot:
            figure = _plot(pyplot, bench, [point[0] for point in points], rows)
            if save_path:
                figure.savefig(f"{stem}.png")
            if show_plots:
                pyplot.show()
            else:
                pyplot.close(figure)
        return table

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Runs the benchmarks. `save_path` gets a .csv and a .png for each, and results.html."""
        import html
        from urllib.parse import quote

        benchmarks = [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        tables, page = [], '<!DOCTYPE html>\n<meta charset="utf-8">\n'
        if save_path:
            os.makedirs(save_path, exist_ok=True)
        for bench in benchmarks:
            tables.append(self._run(bench, save_path, show_plots, print_data, **kwargs))
            if save_path and bench.plot_name:
                page += f'<img src="{quote(bench.plot_name)}.png" alt="{html.escape(bench.plot_name)}">\n'
                with open(os.path.join(save_path, "results.html"), "w", encoding="utf-8") as file:
                    file.write(page)
        if not return_df:
            return None
        return tables[0] if isinstance(self.benchmarks, Benchmark) else tables


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Decorates a function that returns one measurement, or (measurement, low, high). Call `.run()` on the result."""
    return lambda fn: Mark(fn, benchmarks)
