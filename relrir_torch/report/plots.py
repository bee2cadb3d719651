"""A room, a pair, a response or a track in one call.

Each function draws on `ax` if it is given, and returns the figure. Without `ax`, the figure is not one of pyplot's: a
notebook shows it as a cell's last value, and a script saves it with `savefig`.
"""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from relrir_torch.applications.tracking.delay import Track
from relrir_torch.audio.samples import Samples, Sound, as_channel, checked_rate_hz
from relrir_torch.errors import InputError, require
from relrir_torch.generate import Recipe, Room
from relrir_torch.generate.example import Example
from relrir_torch.randomness import Draws
from relrir_torch.ranging import Estimate
from relrir_torch.report.listening import shown_recordings, wrong_kind
from relrir_torch.report.ranging_figures import draw_arrival, draw_track
from relrir_torch.report.style import colour, literal, one_panel
from relrir_torch.simulate.pose import Pose

_ENVELOPE_POINTS = 1500  # A waveform is drawn as the range of this many stretches, however long it is.
_BEFORE_MS, _AFTER_MS = 5, 40  # A response is shown around its first arrival, with the early reflections.


def plot_room(room: Example | Recipe | Room, *, ax: Axes | None = None) -> Figure:
    """A simulated room from above, with its source and microphones.

    Args:
        room: An `Example`. A recipe or a room is drawn as in its first row.
        ax: Where to draw.
    """
    example = Recipe(room=room) if isinstance(room, Room) else room
    example = example.example() if isinstance(example, Recipe) else example
    if not isinstance(example, Example):
        raise InputError(wrong_kind("room", "an Example, a Recipe or a Room", room))
    recipe = example.recipe
    require(not recipe.room.measured, "real rooms cannot be drawn, since their shapes and positions are not known")
    scenes = recipe.scenes(Draws(recipe.seed, torch.tensor([example.row])))
    source_m, near_m = (scenes.label(name)[0].numpy() for name in ("source_position_m", "near_position_m"))
    far_m = scenes.position_m[0].numpy()
    mics_m = far_m[None]
    if recipe.array:
        mics_m = Pose(scenes.position_m, scenes.label("far_heading_deg"), recipe.array).mics_m[0].numpy()

    figure, ax = one_panel(ax, (6.4, 4.8))
    title = f"{recipe.room.name} room"
    if "room_size_m" in scenes.labels:  # A user's own room need not tell it.
        size_m = scenes.label("room_size_m")[0].tolist()
        ax.add_patch(Rectangle((0, 0), *size_m[:2], facecolor="0.96", edgecolor="black", linewidth=2, zorder=0))
        title += ", {:.1f} × {:.1f} × {:.1f} m".format(*size_m)
    ax.plot(*np.transpose([source_m, far_m])[:2], "--", color="0.4", label=f"{float(scenes.distance_m[0]):.2f} m apart")
    for name, points_m, style in (
        ("Talker" if recipe.source else "Loudspeaker", source_m[None], {"marker": "s", "color": "0.3", "ms": 11}),
        ("Near microphone", near_m[None], {"marker": "o", "color": colour(0), "mec": "white"}),
        ("Far microphone" + "s" * (len(mics_m) > 1), mics_m, {"marker": "o", "color": colour(1), "mec": "white"}),
    ):
        ax.plot(*points_m.T[:2], linestyle="", label=f"{name}, {points_m[:, 2].mean():.2f} m high", **style)  # type: ignore[arg-type]
    ax.set(title=literal(f"{title}, T60 {float(scenes.label('true_t60_s')[0]):.2f} s"), xlabel="x (m)", ylabel="y (m)")
    ax.set_aspect("equal", "datalim")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2, fontsize="small", frameon=False)
    return figure


def plot_pair(
    near: Example | Sound, far: Sound | None = None, *, sample_rate_hz: int | None = None, ax: Axes | None = None
) -> Figure:
    """The near waveform above the far one, each on its own clock and scaled to its own peak.

    Args:
        near: An `Example`, which brings both signals. Otherwise a file, or samples of shape (time,).
        far: Likewise a file or samples. Of an array, the first microphone is drawn.
        sample_rate_hz: The rate of samples.
        ax: Where to draw.
    """
    recordings = shown_recordings(near, far, sample_rate_hz)
    require(len(recordings) == 2, "plot_pair needs an Example, or else both a near and a far recording")
    figure, ax = one_panel(ax, (8, 3))
    for index, recording in enumerate(recordings):
        samples = recording.read(0, recording.n_samples).numpy() / (recording.peak or 1)
        starts = np.arange(0, len(samples), -(-len(samples) // _ENVELOPE_POINTS))
        low, high = (0.45 * end.reduceat(samples, starts) - index for end in (np.minimum, np.maximum))
        ax.fill_between(starts / recording.sample_rate_hz, low, high, color=colour(index), linewidth=0.5)
    names = [f"{name}\npeak {each.peak:.2g}" for name, each in zip(("Near", "Far"), recordings, strict=True)]
    ax.set_yticks([0, -1], names)
    ax.set(xlabel="Time (s)", xlim=(0, max(each.duration_s for each in recordings)), ylim=(-1.55, 0.55))
    return figure


def plot_response(
    response: Example | Estimate | Samples, *, sample_rate_hz: int | None = None, ax: Axes | None = None
) -> Figure:
    """A relative response. Of an array, that of the first microphone is drawn.

    Args:
        response: An `Example` gives its estimate over its true response. All taps are drawn, and the axis shows
            those up to the early reflections. An `Estimate` gives the envelope in which its first arrival was found.
            Taps of shape (taps,) are shown whole.
        sample_rate_hz: The rate of taps.
        ax: Where to draw.
    """
    if not isinstance(response, Example | Estimate | Samples):
        raise InputError(wrong_kind("response", "an Example, an Estimate or an array of taps", response))
    require(sample_rate_hz is None or isinstance(response, Samples), "sample_rate_hz is only for an array of taps")
    figure, ax = one_panel(ax, (8, 3.4))
    if isinstance(response, Example):
        _draw_example_response(ax, response)
    elif isinstance(response, Estimate):
        require(response.arrival, "an estimate from one recording has no response to draw")
        draw_arrival(ax, response.arrival)  # type: ignore[arg-type]
    else:
        taps, rate_hz = as_channel(response, "the response"), checked_rate_hz(sample_rate_hz, "the response")
        ax.plot(1000 * np.arange(len(taps)) / rate_hz, taps.numpy(), color=colour(0), linewidth=0.7)
        ax.set(xlabel="Time from the first tap (ms)", ylabel="Tap value")
    return figure


def _draw_example_response(ax: Axes, example: Example) -> None:
    recipe = example.recipe
    made = example.columns("response", *["true_response"] * recipe.is_simulated)
    taps = {name: each.reshape(-1, each.shape[-1])[:1] for name, each in made.items()}
    preprocessing = recipe.preprocessing
    arrival_tap = float(preprocessing.first_arrival(taps["response"]))
    # Aligning, which recordings always get, leaves no time zero.
    is_timed = recipe.is_simulated and not preprocessing.aligned
    zero_tap, tap_ms = recipe.estimator.lead_taps if is_timed else arrival_tap, 1000 / preprocessing.sample_rate_hz
    time_ms, arrival_ms = tap_ms * (np.arange(taps["response"].shape[-1]) - zero_tap), tap_ms * (arrival_tap - zero_tap)
    if "true_response" in taps:
        ax.plot(time_ms, taps["true_response"][0].numpy(), color="0.75", linewidth=2.5, label="True")
    ax.plot(time_ms, taps["response"][0].numpy(), color=colour(0), linewidth=0.7, label="Estimated")
    ax.axvline(arrival_ms, color=colour(1), linestyle="--", linewidth=1, label="First arrival", zorder=1)
    ax.set(
        title=f"Relative response at {example.distance_m:.2f} m",
        xlabel="Delay (ms)" if is_timed else "Time after the first arrival (ms)",
        ylabel="Tap value",
        xlim=(-_BEFORE_MS, arrival_ms + _AFTER_MS),
    )
    ax.margins(y=0.12)  # for the legend
    ax.legend(loc="upper right", ncols=3, fontsize="small")


def plot_track(track: Track, true_m: ArrayLike | None = None, *, ax: Axes | None = None) -> Figure:
    """A wearer's distance over time, with its 90% interval.

    Args:
        track: What `track_distance` gave.
        true_m: The true distance at each of its fixes, if that is known.
        ax: Where to draw.
    """
    if not isinstance(track, Track):
        raise InputError(wrong_kind("track", "what track_distance returns", track))
    others_m = {} if true_m is None else {"Truth": np.asarray(true_m)}
    for each_m in others_m.values():
        wanted = (len(track.fixes),)
        require(each_m.shape == wanted, f"true_m needs one distance for each fix, shape {wanted}, got {each_m.shape}")
    figure, ax = one_panel(ax, (8, 3.6))
    draw_track(ax, track.fixes, others_m)
    ax.set_ylim(top=max([ax.get_ylim()[1], *(1.05 * np.nanmax(each_m) for each_m in others_m.values())]))
    ax.legend()
    return figure
