"""A comparison for a spreadsheet, for the terminal and for LaTeX."""

from typing import Any

from relrir_torch.report.benchmark import main_table_text
from relrir_torch.report.comparison import FIRST_MODEL, NPM, SIGNIFICANCE, ComparedJob, Comparison, Score, listed
from relrir_torch.report.names import LABELS, method_name, setting_label, told_text
from relrir_torch.report.tables import LATEX_FIT_WIDTH, latex_text, text_table

_MAX_SETTINGS_BESIDE_SCORES = 3  # More would make the terminal's lines too long, and get a table of their own.


def spreadsheet(comparison: Comparison) -> tuple[list[str], list[list[Any]]]:
    """The header and the lines of `comparison.csv`."""
    methods = [*comparison.models, *comparison.baselines]
    counts = "n_rows", "n_tested", "n_folds", "row_set"

    def line(job: ComparedJob) -> dict[str, Any]:
        scores = {name: job.scores.get(name) for name in (*methods, NPM)}
        first = job.scores.get(comparison.first_model)
        cells: dict[str, Any] = {"job": job.name}
        # `pretrained` is both a setting and a model's name, and two columns must not share one.
        cells |= {f"{key}_setting" if key in methods else key: value for key, value in job.settings.items()}
        cells |= {name: score and score.mean for name, score in scores.items()}
        for name, score in scores.items():
            cells[f"{name}_low"], cells[f"{name}_high"] = (score and score.interval) or (None, None)
        cells["p_value"] = first and first.p_value
        cells |= {f"{name}_p_value": (score := scores[name]) and score.p_value for name in (*comparison.models, NPM)}
        cells |= {f"{name}_told": (score := scores[name]) and told_text(score.told) for name in methods}
        cells["metric"] = job.scene.error_label if job.scores else None
        return cells | {name: getattr(job, name) for name in counts} | {"failure": job.failure}

    lines = list(map(line, comparison.jobs))
    return list(lines[0]), [list(cells.values()) for cells in lines]


def _rows_text(job: ComparedJob) -> str:
    return str(job.n_rows or "-") if job.n_rows == job.n_tested else f"{job.n_rows} of {job.n_tested}"


def _plus_minus(job: ComparedJob, name: str) -> tuple[str, str]:
    """The mean, and the half width of its interval. The upper end gives that, since an error's lower one stops at 0."""
    score = job.scores[name]
    half_width = job.scene.text(name, score.interval[1] - score.mean) if score.interval else ""
    return job.scene.text(name, score.mean), half_width


def _p_text(p_value: float, equals: str = "") -> str:
    return "< 0.001" if p_value < 0.001 else f"{equals}{p_value:.3f}"


def terminal_text(comparison: Comparison) -> str:
    """The table, and then in words which differences the data support."""

    def cell(job: ComparedJob, name: str) -> str | None:
        score = job.scores.get(name)
        mark = "(lowest)" if score and score.is_best else "(worse)" if score and score.is_worse else ""
        return f"{' ± '.join(filter(None, _plus_minus(job, name)))} {mark:<8}" if score else None

    def table(*parts: dict[str, list[Any]]) -> str:
        columns = [[job.name for job in jobs], *(column for part in parts for column in part.values())]
        return text_table(["job", *(name for part in parts for name in part)], zip(*columns, strict=True))

    jobs = comparison.jobs
    settings = {
        "saved model" if key == "pretrained" else key: list(texts.values())
        for key, texts in comparison.differences.items()
    }
    scores: dict[str, list[Any]] = {"rows": list(map(_rows_text, jobs)), "folds": [job.n_folds for job in jobs]}
    for name in [*comparison.models, *[NPM] * comparison.has_npm]:
        scores[name] = [cell(job, name) for job in jobs]
    for name in comparison.baselines:
        scores[method_name(name)] = [_plus_minus(job, name)[0] if name in job.scores else None for job in jobs]
    if any(job.failure for job in jobs):
        scores["failure"] = [job.failure or "" for job in jobs]
    is_wide = len(settings) > _MAX_SETTINGS_BESIDE_SCORES
    tables = [table(settings), table(scores)] if is_wide else [table(settings, scores)]
    title = f"Mean {comparison.error_label} and NPM (dB), with 95% confidence intervals"
    key = f"(lowest): of its room and signal. (worse): than that job, at a corrected p < {SIGNIFICANCE}."
    notes = "\n".join([key, *comparison.notes(method_name)])
    benchmark = [main_table_text(comparison.benchmark)] if comparison.benchmark else []
    return "\n\n".join([title, *tables, notes, "\n".join(_verdicts(comparison)), *benchmark])


def _verdicts(comparison: Comparison) -> list[str]:
    texts, verdicts = comparison.differences, []

    def describe(job: ComparedJob, figure: str, rivals: list[ComparedJob]) -> str:
        """By all in which it differs from a rival, so that no one setting gets the credit."""
        keys = [key for key in job.settings if any(job.settings[key] != each.settings[key] for each in rivals)]
        words = " ".join(f"{key}={texts[key][job.name]}" for key in keys if job.settings[key]) or f"job {job.name}"
        told = job.scores[figure].told
        return words + f" [told: {told_text(told)}]" * any(told != each.scores[figure].told for each in rivals)

    for name in dict.fromkeys([comparison.first_model, *comparison.models, NPM]):
        supported, n_tested = [], 0
        for scene, jobs in comparison.scenes.items():
            tested = [job for job in jobs if name in job.scores and job.scores[name].p_value is not None]
            n_tested += len(tested)
            worse = [
                f"{describe(job, name, tested)} (p {_p_text(job.scores[name].p_value or 0, '= ')})"
                for job in tested
                if job.scores[name].is_worse
            ]
            if worse:
                best = next(job for job in tested if job.scores[name].is_best)
                supported.append(f"  {scene.title}: {describe(best, name, tested)} is better than {listed(worse)}")
        subject = "NPM" if name == NPM else f"The error of {'the ' * (name == FIRST_MODEL)}{name}"
        if supported:
            verdicts += [f"{subject}: the data support these differences, and no others.", *supported]
        elif n_tested:
            verdicts.append(f"{subject}: the data support no difference between the jobs.")
    if not verdicts:
        return ["No room and signal has two jobs that can be tested."]
    return [*verdicts, "A difference that is not supported may still exist. n_runs=10 finds far smaller ones than 3."]


def latex_table(comparison: Comparison) -> str:
    """A `table*` to `\\input` into a document that loads booktabs and graphicx. Failed jobs are left out."""

    def cell(job: ComparedJob, name: str) -> str:
        if (score := job.scores.get(name)) is None:
            return "--"
        mean, half_width = _plus_minus(job, name)
        if name in comparison.baselines:  # Their intervals would shrink the table until it cannot be read.
            return f"${mean}$"
        shown = rf"\mathbf{{{mean}}}" if score.is_best else mean
        shown += rf" \pm {half_width}" if half_width else ""
        return f"${shown}" + (r"^{\dagger}$" if score.is_worse else r"\phantom{^{\dagger}}$")

    def p_cell(score: Score) -> str:
        return "--" if score.is_best or score.p_value is None else f"${_p_text(score.p_value)}$"

    def label(method: str) -> str:
        return LABELS.get(method, method)

    keys = [key for key in comparison.differences if key not in ("room", "signal")]
    methods = [*comparison.models, *comparison.baselines]
    settings = ["Room", "Signal", "Job", *map(setting_label, keys)]
    figures = ["Rows", "Folds", *map(label, methods), *["NPM (dB)"] * comparison.has_npm]
    lines = [" & ".join([*map(latex_text, [*settings, *figures]), "$p$"]) + r" \\"]
    for scene, jobs in comparison.scenes.items():
        lines.append(r"\midrule")
        for job in jobs:
            texts = [*(scene[:2] if job is jobs[0] else ("", "")), job.name]
            texts += [*(comparison.differences[key][job.name] for key in keys), _rows_text(job), str(job.n_folds)]
            scores = [cell(job, name) for name in [*methods, *[NPM] * comparison.has_npm]]
            lines.append(
                " & ".join([*map(latex_text, texts), *scores, p_cell(job.scores[comparison.first_model])]) + r" \\"
            )
    first = "the first model" if comparison.first_model == FIRST_MODEL else latex_text(label(comparison.first_model))
    caption = (
        f"Mean {latex_text(comparison.error_label)} of each method, and the estimator's misalignment (NPM), "
        r"with 95\,\% confidence intervals. "
        r"The lowest of each room and signal is bold, and $\dagger$ marks those that a test finds worse "
        rf"($p < {SIGNIFICANCE}$, corrected for all comparisons). The last column is for {first}. "
    ) + latex_text(" ".join(comparison.notes(label)))
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs} and \usepackage{graphicx}.",
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{caption}}}",
            LATEX_FIT_WIDTH,
            rf"\begin{{tabular}}{{{'l' * len(settings)}{'r' * (len(figures) + 1)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table*}\n",
        ]
    )
