"""The studies that put sound files through the `relrir` command."""

from pathlib import Path

import numpy as np
import torch

from relrir_torch.generate import RandomRooms
from relrir_torch.randomness import Draws
from studies.fault_pairs import FaultyPair
from studies.faults import Outcome, score
from studies.recordings import TEST_SEED, simulated_devices
from tests.scenes import RATE
from tests.studies.known import (
    MANIFEST_DISTANCES_M,
    as_published,
    constants_without_each_m,
    error_pct,
)

SIGNALS = ("white", "speech")


def random_room_distances_m(rows, positions_per_room):
    rooms = RandomRooms(positions_per_room=positions_per_room)
    return rooms.scenes(Draws(TEST_SEED, torch.tensor(rows)), RATE).distance_m.numpy()


def test_timing(run_study):
    figures = run_study("timing")
    for rooms, n_pairs in (("measured", 3), ("simulated", 2), ("simulated_louder_reflection", 2)):
        for signal in SIGNALS:
            shared, two_way = figures[rooms][signal]["shared"], figures[rooms][signal]["two_way"]
            assert shared["p95_cm"] < 0.5 and two_way["p95_cm"] < 4
            for clock in (shared, two_way):
                assert (clock["n"], clock["refused"], clock["coverage_pct"]) == (n_pairs, 0, 100)
    truths_m = MANIFEST_DISTANCES_M[::4]
    errors_cm = 100 * np.abs(constants_without_each_m(truths_m) - truths_m)
    constant = figures["measured"]["white"]["constant"]
    assert [constant["median_cm"], constant["p95_cm"]] == as_published(np.percentile(errors_cm, [50, 95]))


def test_unknown_clock(run_study):
    figures, truths_m = run_study("unknown_clock"), random_room_distances_m([0, 1, 2], 1)
    for signal in SIGNALS:
        simulated, measured = figures[signal]["simulated_consumer"], figures[signal]["measured"]
        assert (simulated["n"], simulated["refused"], measured["n"]) == (3, 0, 1)
        assert simulated["error_pct"] < 30
        assert simulated["constant_error_pct"] == as_published(error_pct(constants_without_each_m(truths_m), truths_m))
        assert measured["median_change_from_offset_drift_gain_pct"] < 2 and measured["largest_drift_error_ppm"] < 1


def test_ranking(run_study):
    figures = run_study("ranking")
    for rooms, counts in (("random_rooms", (1, 1)), ("furnished_rooms", (1, 1)), ("measured_rooms", (2, 1))):
        for signal, n_groups in zip(SIGNALS, counts, strict=True):
            shares = figures[rooms][signal]
            assert (shares["n"], shares["nearest_first_pct"], shares["chance_pct"]) == (n_groups, 100, 50)


def test_geometry(run_study):
    figures = run_study("geometry")
    for signal, case in zip(SIGNALS, (500, 501), strict=True):
        assert (figures[signal]["n"], figures[signal]["refused"]) == (1, 0)
        assert figures[signal]["rms_cm"] == figures[signal]["worst_cm"] < 2
        spread_cm = 100 * simulated_devices(case, 4)[1].var(0, correction=0).sum().sqrt().item()
        assert figures[signal]["all_at_the_centre_rms_cm"] == as_published(spread_cm)


def test_scene(run_study):
    figures = run_study("scene")
    for signal in SIGNALS:
        found = figures[signal]
        assert (found["n_moves"], found["found_within_2_s_pct"]) == (1, 100) and 0 <= found["median_delay_s"] < 1.5
        assert found["false_alarms_between_moves"] == found["false_alarms_in_ten_still_minutes"] == 0


def test_faults(run_study):
    figures = run_study("faults")
    overall = figures["all"]
    assert overall["n"] == sum(each["n"] for each in figures["by_sound"].values()) == 8
    assert overall["measured"] + overall["refused"] == 8 and overall["measured"] >= 6 and overall["wrong"] == 0
    assert overall["median_cm"] < 5 < figures["constant"]["median_cm"]


def test_an_answer_is_wrong_only_if_it_is_far_off_and_outside_its_interval():
    pair = FaultyPair((Path(), Path()), 3.0, "shared", 0.0, "simulated", "noise", ("none",))
    answers = [(3.01, (2.9, 3.1)), (3.2, (3.1, 3.3)), (3.5, (2.9, 4.0)), (3.5, (3.4, 3.6)), (np.nan, ())]
    figures = score([Outcome(pair, *answer, baseline_m=3.3) for answer in answers])
    counts = [figures[key] for key in ("measured", "refused", "off", "wrong", "inside_interval", "baseline_off")]
    assert counts == [4, 1, 2, 1, 2, 5]


def test_tracking_faults(run_study):
    figures = run_study("tracking_faults")["by_condition"]
    assert figures["swapped"]["refused"] == 1
    for condition in ("none", "measured_room", "unknown_clock"):
        assert figures[condition]["inside_interval_pct"] > 90 and figures[condition]["median_cm"] < 3
