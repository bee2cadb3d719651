"""The command line of `scripts/track.py`, whose keys are in conf/track.yaml."""

from omegaconf import DictConfig

from relrir_torch.audio.corpus import load_corpus
from relrir_torch.cli.composing import cache_dir, pick, plain
from relrir_torch.cli.config import construct
from relrir_torch.cli.launch import job_dir, launch
from studies.tracking import TrackEvaluation, evaluate_tracking, tracking_text


def track(composed: DictConfig) -> None:
    """Run the evaluation that a composed `track.yaml` describes, and print its table."""
    config = plain(composed)
    corpus = load_corpus(config["signal"]["corpus"], cache_dir(config)) if "speech" in config["signals"] else None
    settings = pick(config, "signals", "n_walks", "duration_s", "top_speed_m_s", "snr_db", "seed", "force")
    results = evaluate_tracking(construct(TrackEvaluation, "", settings, corpus=corpus, out_dir=job_dir()))
    print(f"{tracking_text(results)}\n\nWritten to {job_dir()}")


def main() -> None:
    """Run the process's command line under Hydra."""
    launch("track", track)
