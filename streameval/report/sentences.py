"""The words of every note and finding. The code that finds one gives only its kind and figures.

>>> late = note("too_late", rows=1_200)
>>> late.kind, late.figures
('too_late', {'rows': 1200})
>>> late.startswith("Predictions left out as older than the retention when they came: 1,200.")
True

Each kind has a template, as for `str.format`. A template may be a Message of several parts, so
that its options can be spelled as flags. A part after the first is left out if one of its figures
is None. Beside Python's own formats there are those of `_WRITERS`, and `{flag:yes|no}`, which
chooses between two texts.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from string import Formatter
from typing import Any

from streameval.errors import Message, keyword, option, show
from streameval.evaluation.times import DAY, HOUR, SECOND, duration_text

NEEDS_NEW_STATE = "A service or a daily job needs a new state for that."
SILENCE_ADVICE = Message(
    "If a row with no label is legitimate, as with a chargeback file, use ",
    option("silence", "negative"),
    ". Under 'unknown', the default, such rows are counted but not scored, "
    "so the labels must name negatives too",
)
USE_STATE = "To join labels to the predictions of earlier runs, use evaluate --state"

_MICROSECOND = timedelta(microseconds=1)
_LABELS_UNTIL = Message("labels_complete_until", flags="--labels-until")
_UNMATCHED = (
    "Labels that match no prediction on hold, and so count in no figure: {labels:,} of {read:,}. "
)
_CHANGED = Message(
    "The settings changed after ",
    "{time:%Y-%m-%d %H:%M %Z}",
    "row {row:,}",
    ": {changes:changes}. ",
)
_LISTED = Message(
    " are listed. The other figures are of all rows.",
    "{is_timed: For other periods, add ?from=TIME&to=TIME to the address.|}",
)
_RANKED = Message("{are_newest:The newest rows|}", "The {positives:,} positives")
_ABOUT = Message(
    ": ROC-AUC is about {roc_auc:.2f}", ", against {usual:.2f} before them", ". Check that "
)
_TOO_EARLY = (
    "With {positives:,} positives and {negatives:,} negatives scored, it is too early to tell the "
    "model from guessing. "
)
_SKIPPED = "{skipped:,} of the newest {read:,} {noun} were skipped as "
_NO_LABELS = Message(
    "No ",
    "{rows} ",
    "row has been given a label during the newest {silence:stretch}. That is far longer than "
    "usual. Check the label feed.",
)
_SCORES_RUN = "as the scores run from {low:g} to {high:g}"
_WAIT = "Wait for more labelled rows."

_NOTES = {
    # Maturity.
    "no_maturity": "Rows with no label count as negatives, so recent figures may mislead until "
    "their positives are reported. Set " + option("maturity") + " to mark them as provisional. "
    + NEEDS_NEW_STATE,
    "no_label_clock": "Every period is provisional, as no label shows how far the label feed has "
    "come. Give label times, or " + _LABELS_UNTIL + ".",
    "provisional": Message(
        "{lists_all:|The newest}", "{young:,} of {periods:,}",
        " periods are provisional, and count in the overall figures: labels are complete until "
        "{clock:%Y-%m-%d %H:%M %Z}, and a period is mature {maturity:duration} after its end.",
    ),
    "all_labelled": "Every row has a label, so a provisional period changes only if one is "
    "overruled.",
    "label_clock_far_ahead": "Every period is mature, as labels seem complete until "
    "{clock:%Y-%m-%d}, long after the newest prediction. If a label time is wrong, mend it, or "
    "set " + _LABELS_UNTIL + ".",
    "short_retention": "The retention, {retention:duration}, is shorter than the maturity, "
    "{maturity:duration}, so even mature periods lack the labels that took longer than the "
    "retention.",
    "young_version": "A newer version's labels are younger, so its figures may mislead. The "
    "ranking alarm compares versions at equal label age, as does an explanation since the "
    "deployment.",

    # Predictions and labels.
    "too_late": "Predictions left out as older than the retention when they came: {rows:,}. Sort "
    "them by time, or lengthen the retention.",
    "repeated": Message(
        "Predictions left out as their id had been seen: {rows:,}.",
        " Of these, {reused:,} have another score or time.",
    ),
    "replaced": "Predictions that replaced earlier ones with their ids: {rows:,}.",
    "in_no_period": "Rows that have no time, and so are in no period: {rows:,}.",
    "in_no_segment": "Scored rows that came with no segment column, and so are in none: {rows:,}.",
    "unmatched": Message(
        _UNMATCHED + "Ids are compared as text, so 007 is not 7.",
        " A prediction is let go once there is one {retention:duration} newer.",
    ),
    "labels_too_late": "Labels left out as dated more than the retention after their prediction: "
    "{labels:,}. Slow labels are often of missed positives; lengthen the retention to count them.",
    "labels_overruled": "Labels overruled by another for the same id: {labels:,}. The latest label "
    "time wins and, at equal times or with none, the positive.",
    "labels_undated": "Labels on their rows with no label time: {labels:,}. They are taken to have "
    "been known at once, so the figures may use labels that came after the as-of time.",
    "only_positives": "Every label is positive, so there is nothing to rank against. "
    + SILENCE_ADVICE + ".",
    "reading": "{notice}.",

    # Blocked and reviewed rows.
    "outcomes_unknown": "Blocked rows have no labels: {rows:,}. So the recall, precision and cost "
    "of all rows are not known. The ranking, the losses and the alarms are of the rows that went "
    "through, and that ranking reads lower than the model's own, as it lacks the surest catches.",
    "blocks_miscounted": "The earlier rows seem to have been blocked too, but were not counted so. "
    "The totals may take them for wrong flags: evaluate the whole log anew to mend that.",
    "few_hidden": "Blocked rows with no label, which are in no figure: {rows:,}.",
    "held_out": "The figures over all rows are estimates: {held_out:,} held-out rows stand for "
    "themselves and {rows:,} blocked ones. Alarms, the nowcast and the figures over time are of "
    "the rows that the model let through.",
    "unrepresented": "No row was held out at the times or scores of {rows:,.0f} blocked rows, so "
    "only periods without such rows have estimates.",
    "few_held_out": "An estimate needs {fewest} held-out rows with labels.",
    "most_held_out": "More rows were held out than blocked. The estimates hold only if the log has "
    "every blocked row, and " + keyword("holdout") + " marks a random draw.",
    "reviewed": "Reviewed rows count as flagged: {rows:,.0f}. Each pays the price of a review, and "
    "that of a caught positive or a passed negative.",

    # Changed settings.
    "new_on_flag": _CHANGED + "Earlier rows count as they did.",
    "setting": "{name:option} was {before:setting} and is now {after:setting}",
    "new_threshold": _CHANGED + "Earlier rows keep their decisions, so recall, precision and cost "
    "span more than one threshold.",
    "new_prices": _CHANGED + "All rows are shown at the new prices.",
    "new_silence": _CHANGED + "All rows are counted in the new way, except in earlier trace "
    "points.",
    "new_dimension": _CHANGED + "Earlier rows are in no segment of a new dimension.",

    # Segments and models.
    "other_segments": "Only the first {segments:,} values of {dimension:name} have figures of "
    "their own, and the others are counted together; the costliest are ranked among them all. "
    "Raise " + option("max_segments") + " to see more.",
    "partly_scored": "The model {model:name} scored {scored:,} of {rows:,} rows, and is compared "
    "with the champion on those alone.",
    "sampled_differences": "Differences between models are over all scored rows. Their intervals "
    "take their spread from a sample of {positives:,} positives and {negatives:,} negatives.",

    # What a report lacks.
    "lost_in_merge": "This report is of merged monitors. What depends on the order of the rows "
    "does not merge, and is left out: {parts:list}.",
    "cut_short": "Rows that are mature only by the label clock of another merged part: {rows:,}. "
    "Their own part had stopped waiting for labels, so their figures may flatter the model.",
    "mistakes_let_go": "For explanations and the list of mistakes, {gap}.",
    "unpaired": "Rows that count for the challengers overall, but in none of their periods or "
    "segments, as the release that saved this state kept none: {rows:,}.",
    "lost_cards": "Card precision is left out: the merge needed cards that were past the "
    "retention.",
    "thinned_trace": "The trace is thinned to every {step:,} rows: it holds {points:,} points.",
    "newest_periods": "Only the newest {periods:,} periods" + _LISTED,
    "periods_in_range": "Only the periods in the range asked for" + _LISTED,
    "no_order": "No alarms are raised: a DataFrame's rows have no order without time=.",
    "evaluator_window": "The figures are of the evaluator's window, the last {window}.",
    "evaluator_fades": "Old rows fade from the figures, with a half-life of {half_life}.",

    # Backtests.
    "tied_reviews": "The reviews of {policy:name} run out among rows that have the same time, so "
    "its figures depend on the order in which those were read.",
    "blocks_unknown": "Rows with no label count as negative. If some were really blocked, and so "
    "could get none, that flatters a lax policy: name the log's blocks with " + keyword("decision")
    + ".",
    "blocked_without_outcome": Message(
        "Rows that the log blocked, and that have no outcome: {rows:,}", ", worth {amount:,.2f}",
        ". The backtest cannot know what they were, so they are in no figure and no fit. Unless "
        "weights make other rows stand for them, that flatters a policy which allows more of "
        "them, if most were positive. Each would allow: {allowed:counts}.",
    ),
    "held_out_weighted": "The figures are estimates: {held_out:,} held-out rows are weighted to "
    "stand for the rows that the log blocked.",
    "never_fitted": "The policy {policy:name} was never fitted, as no retune had mature rows of "
    "both classes. Its figures are those of the run's threshold, {threshold:g}, and say nothing "
    "of its own rule.",
    "first_fit": "The policy {policy:name} used the run's threshold, {threshold:g}, until its "
    "first fit on {time:%Y-%m-%d}.",
    "reviews_are_right": "Every review is taken to be right, which flatters a policy that has "
    "them. A reviewed positive counts as caught, and a reviewed negative as passed.",
    "unlabelled_reviews": "A row with no label takes up capacity, but is in no count and no cost.",

    # Learners and the demo.
    "unanswered": "Rows left out for all models, as one had no answer yet: {rows:,} "
    "({by_model:counts}). Row numbers here count only the others.",
    "delayed_learning": "The models learned each label after its delay. The periods and the "
    "learning curve count it in its own row's place"
    "{is_timed:|, as do the alarms: live, they come later}.",
    "two_runs": "Each p-value and interval is about these two runs on these rows, not about the "
    "two methods: two seeds of one learner can differ too. online.benchmark compares methods.",
    "simulated": "The data is simulated.",
    "simulated_truth": "The data is simulated, so the truth is known: the new fraud began on "
    "{onset:%d %b}, and the last 7 days will come to ROC-AUC {roc_auc:.2f}.",
}  # fmt: skip

# The part of a key before its dot is the finding's kind, and the part after it is the case.
# Advice names only options that both `evaluate` and `monitor` have, and says if a state cannot take
# one.
FINDINGS = {
    # The model.
    "alarm": Message("{alarm}", " {incidents:,} incidents are open in all."),
    "shift": "{alarm} Labels do not yet show whether the ranking has held.",
    "no_better_than_chance": _RANKED + " rank no better than by guessing" + _ABOUT
    + "its features arrive, and that its scores still vary.",
    "no_better_than_chance.backwards": _RANKED + " rank backwards" + _ABOUT
    + "a higher score means positive, and the class of " + keyword("positive") + ".",
    "below_reference.window": "The newest {length:stretch} read ROC-AUC {roc_auc:.3f}, against "
    "{usual:.3f} for the reference{is_young: at this label age|}. That is beyond chance, but not "
    "yet beyond how far this stream may wander. Look at the newest mistakes.",
    "below_reference.now": "The newest rows come to ROC-AUC {roc_auc:.3f}, against {usual:.3f} for "
    "the reference. {alarms_wait:Their labels have no times, so the alarms wait until these rows "
    "are mature|No alarm bears that out yet}. Look at the newest mistakes.",
    "projected_decay": "Once their labels are in, the recent rows are likely to read ROC-AUC "
    "{roc_auc:.2f} ({low:.2f} to {high:.2f}), well under the reference. Look among the newest "
    "mistakes for a new kind of positive.",
    "not_enough_data.could_miss": "The newest rows do not rule out a fall in ROC-AUC of "
    "{fall:.2f}. " + _WAIT,
    "not_enough_data.no_reference": "The newest rows cannot be held against earlier ones yet. "
    + _WAIT,
    "not_enough_data.too_early": _TOO_EARLY + _WAIT,
    "not_enough_data.only_positives": _TOO_EARLY + "If only positives get labels, pass "
    + option("silence", "negative") + ".",

    # Blocked rows.
    "outcomes_hidden": "{rows:,} blocked rows have no label, so it is not known what the model "
    "catches, or whom it turns away. Let a few through at random, and name them with "
    + keyword("holdout") + ". If that is understood, pass " + option("on_flag", "block") + ".",
    "outcomes_hidden.noticed": "The {rows:,} rows that score from about {score:.3g} up have "
    "{labels:,} labels, far fewer than those just below. If they were blocked, the figures are "
    "wrong: pass " + option("on_flag", "block") + " with that " + keyword("threshold")
    + ", or name the " + keyword("decision") + ". If not, pass " + option("on_flag", "pass") + ".",

    # The feeds.
    "label_delay_changed": "{change:sentence}Ask what changed in how they are reported: recent "
    "figures may mislead meanwhile.",
    "labels_unmatched": "{labels:,} of the newest {read:,} labels match no prediction, so the "
    "figures lack them. Check that both have the same ids; if 03 is 3, pass "
    + option("id_format", "number") + f". {NEEDS_NEW_STATE} A label also matches none if its "
    "prediction is not in this log, is past the retention, or was in another state before a merge.",
    "labels_unmatched.merged": _UNMATCHED + "A merge joins no label to a prediction in another "
    f"state, so the figures may flatter the model. {USE_STATE}.",
    "rows_skipped.invalid": _SKIPPED + "invalid. Mend them at their source.",
    "rows_skipped.too_late": _SKIPPED + "past the retention. Send them in time order, or lengthen "
    + option("retention") + f". {NEEDS_NEW_STATE}",
    "rows_skipped.reused": _SKIPPED + "their ids had been used for rows with other scores or "
    "times. Give each row an id of its own. If they are corrections, give them to a daily job "
    "with " + option("replace") + ".",
    "rows_skipped.timeless": _SKIPPED + "they have no time, though earlier rows had. They count in "
    "the overall figures, but in no alarm, and not in how the model does now. Mend their times at "
    "their source.",
    "labels_stalled": _NO_LABELS,
    "labels_stalled.no_clock": _NO_LABELS + " If labels take that long, say so with "
    + keyword("maturity") + f". {NEEDS_NEW_STATE}",
    "predictions_stalled": "No prediction has come for {silence:rounded}, which is far longer than "
    "usual, so this report is out of date. Check the model's own service and its feed.",

    # The set-up.
    "reference_empty": "No row in the span of " + option("reference") + " is known to be positive, "
    "so the history outside incidents serves in its place. Check its dates.",
    "label_is_prediction": "Every row with a score over {cut:.6g} is positive, and every row under "
    "it negative, so the label may be the model's own prediction. If so, these figures say "
    "nothing of the model: name the true class with " + keyword("label") + ".",
    "threshold_outside_scores": "The threshold, {threshold:g}, flags {flags_all:every|no} row, "
    + _SCORES_RUN + ". So recall, precision and cost say nothing of the model: pass the one in "
    "use as " + keyword("threshold") + ".",
    "threshold_outside_scores.before_fit": "Until its first fit the policy {policy:name} uses the "
    "run's threshold, {threshold:g}, which flags {flags_all:every|no} row, " + _SCORES_RUN
    + ". That distorts its cost: pass the one in use as " + keyword("threshold") + ".",
    "threshold_outside_scores.policy": "The policy {policy:name} {flags_all:blocks|allows} every "
    "row, " + _SCORES_RUN + ". Check its block, {threshold}; if that is meant, make it "
    "{flags_all:-inf|inf}.",
}  # fmt: skip

TEMPLATES: Mapping[str, str] = _NOTES | FINDINGS


class Note(Message):
    """Sentences that also tell a program what they say, by their `kind` and their `figures`."""

    kind: str
    figures: Mapping[str, Any]

    def reworded(self, wording: Callable[[str], str]) -> "Note":
        """Return the same note with its text passed through `wording`."""
        return _typed([wording(self)], self.kind, self.figures)


def note(kind: str, **figures: Any) -> Note:
    """Return the note of a kind, with the figures filled into its template."""
    pieces: list[str] = []
    for place, part in enumerate(Message(TEMPLATES[kind]).parts):
        if isinstance(part, Message):  # an option
            pieces.append(part)
            continue
        fields = list(Formatter().parse(part))
        if place and any(figures[name] is None for _, name, _, _ in fields if name):
            continue
        for text, name, form, _ in fields:
            pieces += [text, _written(figures[name], form or "")] if name else [text]
    return _typed(pieces, kind, figures)


def _typed(pieces: Iterable[str], kind: str, figures: Mapping[str, Any]) -> Note:
    typed = Note(*pieces)
    typed.kind, typed.figures = kind, figures
    return typed


def _written(figure: Any, form: str) -> str:
    """Return a figure in the form that its template asks for. A Message keeps its options."""
    if form in _WRITERS:
        return _WRITERS[form](figure)
    if "|" in form:
        if_true, if_false = form.split("|")
        return if_true if figure else if_false
    return figure if isinstance(figure, Message) else format(figure, form)


def _rounded(duration: timedelta) -> str:
    """Return a duration in the largest unit that it holds twice, rounded down."""
    length = duration // _MICROSECOND
    unit = next((unit for unit in (DAY, HOUR, 60 * SECOND) if length >= 2 * unit), SECOND)
    return f"{length // DAY} days" if unit == DAY else duration_text(max(length // unit, 1) * unit)


def _stretch(length: timedelta | int) -> str:
    """Return a length of the stream, such as "7 days of rows" or "5,000 rows"."""
    return f"{_rounded(length)} of rows" if isinstance(length, timedelta) else f"{length:,} rows"


def _setting(value: Any) -> str:
    """Return the value of an option as a user would write it."""
    if isinstance(value, dict):
        value = [f"{name}={entry}" for name, entry in value.items()]
    if isinstance(value, list):
        return ", ".join(value)
    if value is None or isinstance(value, bool):
        return "given" if value else "not given"
    return str(value).removesuffix(".0")


def _changes(changes: Iterable[Any]) -> str:
    """Return the messages of some SettingChanges, with semicolons between them."""
    parts = [part for change in changes for part in ("; ", change.message)]
    return Message(*parts[1:])


def counts_by_name(counts: Mapping[str, int]) -> str:
    """Return text such as "'old' 0, 'new' 1,200"."""
    return ", ".join(f"{show(name)} {count:,}" for name, count in counts.items())


_WRITERS: dict[str, Callable[[Any], str]] = {
    "name": show,
    "option": option,
    "list": ", ".join,
    "counts": counts_by_name,
    "duration": lambda duration: duration_text(duration // _MICROSECOND),
    "rounded": _rounded,
    "stretch": _stretch,
    "setting": _setting,
    "changes": _changes,
    "sentence": lambda clause: f"{clause[0].upper()}{clause[1:]}. " if clause else "",
}
