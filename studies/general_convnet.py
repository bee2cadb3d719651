"""Whether `convnet`, trained on the second network's rows, should take its place or join it."""

import numpy as np

from relrir_torch.metrics import errors_pct, fold_weights
from relrir_torch.pipeline.benchmark import Entrant, Recordings
from relrir_torch.ranging.untimed import with_volume
from relrir_torch.rows import Rows
from studies.context import Context, Figures
from studies.general_rows import measured_rows, open_any_sound
from studies.general_scale import best_factor
from studies.general_training import training_overrides


def general_convnet(context: Context) -> Figures:
    """The errors in the development rooms when told nothing. Each candidate has the factor that suits those rooms."""
    figures, folder = context.train(training_overrides(context, "model=convnet model.convnet.epochs=8"))
    recordings = context.recordings.development()
    general_m, labels = _answers_m(open_any_sound(context), recordings)
    convnet_m, _ = _answers_m(Entrant.open(folder), recordings)
    candidates = {"echonet": general_m, "convnet": convnet_m, "both": np.sqrt(general_m * convnet_m)}
    weights = fold_weights(labels["room"])
    return {"trained_by": figures.pop("command"), **figures} | {
        "development_error_pct": {
            name: weights @ errors_pct(best_factor(answers_m, labels) * answers_m, labels["distance_m"])
            for name, answers_m in candidates.items()
        }
    }


def _answers_m(entrant: Entrant, recordings: Recordings) -> tuple[np.ndarray, Rows]:
    rows = with_volume(measured_rows(entrant, recordings), None)
    return entrant.model.predict_m(rows), rows
