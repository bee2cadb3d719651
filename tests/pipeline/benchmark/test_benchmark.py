"""The real-room benchmark, on simulated responses that stand in for measured ones."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
import soundfile
import torch
from scipy import stats

from relrir_torch.applications import track_distance
from relrir_torch.audio.corpus import load_corpus
from relrir_torch.errors import InputError
from relrir_torch.generate.rooms.measured import MeasuredRooms
from relrir_torch.models import load_model, save_model
from relrir_torch.models.base import Fit, Model
from relrir_torch.models.exposure import Exposure
from relrir_torch.pipeline.benchmark import Entrant, Recordings, recordings, run_benchmark, score_models, scores
from relrir_torch.pipeline.benchmark.sound import at_microphones, cases, record
from relrir_torch.pipeline.benchmark.walk_sound import record_walk
from relrir_torch.pipeline.comparison.benchmarks import merged
from relrir_torch.ranging import estimate_distance
from relrir_torch.ranging.path import DEFAULT_PREPROCESSING
from relrir_torch.ranging.untimed import general_model
from relrir_torch.report.benchmark import benchmark_latex, benchmark_text
from relrir_torch.report.benchmark_figure import benchmark_figure
from tests.scenes import RATE, SPEAKER_M, at_distance, responses

LINES = [("den", 1, 70), ("den", 2, 70), ("hall_$1", 3, "")]


@dataclass(frozen=True, kw_only=True)
class Four(Model):
    """Answers 4 m, and refuses a response whose DRR is below a limit."""

    least_drr_db: float = -100
    columns = ("drr_db",)

    def learn(self, train, validation, device, seed):
        raise NotImplementedError

    def infer(self, weights, rows):
        return np.where(rows["drr_db"] < self.least_drr_db, np.nan, 4.0)


def saved(folder, exposure=None, **settings):
    model = Four(
        fitted=Fit({"unused": torch.zeros(1)}), interval_scale=0.1, exposure=exposure or Exposure(), **settings
    )
    save_model(folder, model, DEFAULT_PREPROCESSING)
    return folder


def write_manifest(folder, lines):
    text = ["file,room,distance_m,room_volume_m3"]
    for room, metres, volume_m3 in lines:
        soundfile.write(folder / f"{metres}.wav", responses(SPEAKER_M, at_distance(metres))[0, 64:], RATE, "FLOAT")
        text.append(f"{metres}.wav,{room},{metres:.1f},{volume_m3}")
    (folder / "rooms.csv").write_text("\n".join(text))
    return folder / "rooms.csv"


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_manifest(tmp_path_factory.mktemp("rooms"), LINES)


def test_the_command_gives_the_figures_that_follow_from_the_answers(relrir, manifest, tmp_path):
    four = saved(tmp_path / "a=b", Exposure(rooms=("den",)))
    outputs = "--plot", tmp_path / "rooms.png", "--latex", tmp_path / "rooms.tex"
    status, printed, _ = relrir("benchmark", four, "my_net=general", "--rooms", manifest, "--json", *outputs)
    figures = json.loads(printed)
    assert status == 0 and list(figures["table"]) == ["test"]
    table, room_errors_pct = figures["table"]["test"], [(300 + 100) / 2, 100 / 3]
    assert figures["relative_error_pct"]["a=b"] == pytest.approx(np.mean(room_errors_pct))
    assert figures["relative_error_pct"]["constant"] == pytest.approx((25 + 200 / 3) / 2)
    high_pct = stats.ttest_1samp(room_errors_pct, 0).confidence_interval().high
    assert table["nothing"]["a=b"]["interval_pct"] == pytest.approx([0, high_pct])
    assert table["volume"]["a=b"]["error_pct"] == 200 and table["volume"]["a=b"]["n_rooms"] == 1
    # Given 1 m it answers 2 m, which is right for the other position. Given 2 m it answers √8 m for 1 m.
    assert table["one_position"]["a=b"]["error_pct"] == pytest.approx(100 * (8**0.5 - 1) / 2)
    assert [figures["models"][name]["seen_rooms"] for name in ("a=b", "my_net")] == [["den"], []]
    assert r"my\_net &" in (tmp_path / "rooms.tex").read_text() and (tmp_path / "rooms.png").stat().st_size

    rooms = MeasuredRooms(manifest=manifest)
    alone = estimate_distance(*record(rooms, cases(rooms)[2], load_corpus(None)), clock="unknown")
    hall = figures["rooms"]["hall_$1"]["given"]["nothing"]["my_net"]
    assert hall["error_pct"] == pytest.approx(100 * abs(alone.distance_m - 3) / 3, abs=0.01)


def test_a_refusal_is_scored_as_the_constant_and_counted(relrir, manifest, tmp_path):
    rooms = MeasuredRooms(manifest=manifest)
    nearest = estimate_distance(*record(rooms, cases(rooms)[0], load_corpus(None)), clock="unknown")
    picky = saved(tmp_path / "picky", least_drr_db=nearest.features["drr_db"] - 0.5)
    status, printed, _ = relrir("benchmark", picky, "--rooms", manifest)
    (row,) = (line.split() for line in printed.splitlines() if line.startswith("picky") and "(" in line)
    assert status == 0 and float(row[1]) == pytest.approx(((300 + 50) / 2 + 200 / 3) / 2, abs=0.1) and row[-1] == "2"
    assert "The first refusal of picky" in printed


def test_a_model_that_answers_nothing_fails(tmp_path):
    with pytest.raises(InputError, match="mute answered for no recording"):
        run_benchmark({"mute": saved(tmp_path / "mute", least_drr_db=99)}, write_manifest(tmp_path, LINES[:1]))


def test_a_recording_does_not_depend_on_the_order_of_the_lines_or_on_other_rooms(manifest, tmp_path):
    def far_samples(manifest):
        rooms = MeasuredRooms(manifest=manifest)
        assert [case.signal for case in cases(rooms)[:2]] == ["white", "speech"]
        return record(rooms, cases(rooms)[1], load_corpus(None))[1].digest

    assert far_samples(manifest) == far_samples(write_manifest(tmp_path, LINES[1::-1]))


def test_recordings_are_made_once_and_only_in_the_rooms_that_are_scored(manifest, tmp_path, monkeypatch):
    played = []
    monkeypatch.setattr(recordings, "record", lambda *given: played.append(given[1].line.room) or record(*given))
    every = replace(Recordings.open(manifest), development_rooms=("hall_$1",))
    four = Entrant(*load_model(saved(tmp_path, Exposure(rooms=("den",)))))
    figures = score_models({"four": four}, every.development())
    assert played == list(figures["rooms"]) == ["hall_$1"] and figures["split"] == "development"
    assert figures["relative_error_pct"]["four"] == pytest.approx(100 / 3)
    assert "est rooms" not in benchmark_text(figures) + benchmark_latex(figures)
    assert benchmark_figure(figures).axes[0].get_title() == "Development rooms"

    models = {"four": four, "saved": "general", "in memory": Entrant(*general_model(), is_general=True)}
    whole = score_models(models, every)
    assert sorted(played) == ["den", "den", "hall_$1"] and whole["relative_error_pct"]["four"] == 200
    assert whole["table"]["test"]["nothing"]["saved"] == whole["table"]["test"]["nothing"]["in memory"]
    assert merged({"a": figures, "b": whole}) is None


@pytest.mark.parametrize(("sound", "start_hz"), [("chirp-1k", 1000), ("chirp-4k", 4000)])
def test_a_chirp_rises_linearly_and_plays_nothing_below_its_start(manifest, sound, start_hz):
    rooms = MeasuredRooms(manifest=manifest)
    near, _ = at_microphones(rooms, cases(rooms, sound)[1], load_corpus(None))
    power = np.abs(np.fft.rfft(near.numpy())) ** 2
    assert power[np.fft.rfftfreq(len(near), 1 / RATE) < 0.8 * start_hz].sum() < 1e-7 * power.sum()
    for time_s in (1, 4, 7):
        peak_hz = 10 * np.abs(np.fft.rfft(near[time_s * RATE - 800 :][:1600].numpy())).argmax()
        assert peak_hz == pytest.approx(start_hz + (8000 - start_hz) * time_s / 8, abs=40)


def test_the_figures_name_their_sound_and_are_not_merged_with_another(relrir, tmp_path):
    manifest, four = write_manifest(tmp_path, LINES[:1]), saved(tmp_path / "four")
    chirp = json.loads(relrir("benchmark", four, "--rooms", manifest, "--sound", "chirp-4k", "--json")[1])
    assert "with chirp-4k" in benchmark_text(chirp) and "with chirp-4k" in benchmark_latex(chirp)
    assert merged({"a": chirp, "b": chirp}) and not merged({"a": chirp, "b": run_benchmark({"four": four}, manifest)})


def test_the_constant_is_the_best_in_the_development_rooms():
    lines = [line for line in scores.read_lines() if line["room"] in scores.DEVELOPMENT_ROOMS]

    def error(answer_m):
        rooms = [
            [float(each["distance_m"]) for each in lines if each["room"] == room] for room in scores.DEVELOPMENT_ROOMS
        ]
        return np.mean([np.mean(np.abs(answer_m / np.array(room) - 1)) for room in rooms])

    assert scores.constant_m()[0] == min(np.arange(1, 60) / 20, key=error) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["general", "general"], "two models are called 'general'"),
        (["constant=general"], "cannot be called 'constant'"),
        (["general", "--sound", "music"], "one of mixed, noise, speech, chirp-1k, chirp-4k"),
        (["general", "--development"], "no development rooms"),
        (["nowhere"], "is not a saved model"),
        (["general", "--latex", "table.txt"], "must be a file ending in .tex"),
    ],
)
def test_wrong_options_are_named_before_any_work(relrir, manifest, words, cause):
    status, _, error = relrir("benchmark", *words, "--rooms", manifest)
    assert status and cause in error and "recording/s" not in error


def test_a_model_of_inaudible_sound_is_refused(manifest, tmp_path):
    save_model(tmp_path, Four(fitted=Fit({"unused": torch.zeros(1)})), replace(DEFAULT_PREPROCESSING, ultrasonic=True))
    with pytest.raises(InputError, match="inaudible probe"):
        run_benchmark({"high": tmp_path}, manifest)


def test_a_walk_is_scored_as_the_track_command_follows_it(tmp_path):
    manifest = write_manifest(tmp_path, [("den", 1, ""), ("den", 2, ""), ("den", 4, ""), ("hall", 3, "")])
    # Each response is late by another amount, which only the column says.
    for metres in (1, 2, 4):
        taps, _ = soundfile.read(tmp_path / f"{metres}.wav")
        soundfile.write(tmp_path / f"{metres}.wav", np.r_[np.zeros(metres * 100), taps], RATE, "FLOAT")
    header, *lines = manifest.read_text().splitlines()
    manifest.write_text("\n".join([f"{header},delay_preserved", *(f"{line},no" for line in lines)]))
    heard = replace(Recordings.open(manifest), walks_per_room=1)
    figures, (walk,) = score_models({"general": "general"}, heard), heard.walks
    assert "walk" not in figures["rooms"]["hall"]["given"] and "on a walk" in benchmark_text(figures)

    fixes = np.array(
        track_distance(*record_walk(heard.rooms, walk, load_corpus(None)), clock="unknown", smooth=True).fixes
    )
    tracked_m = np.interp(walk.middles_s, fixes[:, 0], fixes[:, 1])
    np.testing.assert_allclose(np.diff(tracked_m), np.diff(walk.distances_m), atol=0.05)
    errors_pct = {name: each["error_pct"] for name, each in figures["table"]["test"]["walk"].items()}
    assert errors_pct["general"] == pytest.approx(100 * np.abs(tracked_m / walk.distances_m - 1).mean(), abs=0.2)
    assert errors_pct["constant"] == pytest.approx((50 + 75) / 3)
