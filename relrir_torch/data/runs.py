"""From a run's folder back to its rows. The run leaves `dataset.json`, which holds its recipe's settings."""

import functools
import json
from collections.abc import Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from relrir_torch import named_code
from relrir_torch.data.dataset import Dataset
from relrir_torch.data.shards import ShardFolder, read_shard
from relrir_torch.errors import InputError, require
from relrir_torch.generate import Devices, Noise, Recipe, Signal
from relrir_torch.generate.row_source import RowSource
from relrir_torch.generate.speech import SelectedClips
from relrir_torch.identify import Estimator
from relrir_torch.mic_array import MicArray
from relrir_torch.storage import RESULTS_VERSION, read_json, write_json

FILE_NAME = "dataset.json"
FORMAT_VERSION = 1
_PARTS = (Recipe, RowSource, Signal, Estimator, Devices, Noise, MicArray)
_ROUNDING_DB = 0.05  # Another processor's rounding moves a row of speech by up to 0.04 dB.


def write_dataset_file(folder: Path, dataset: Dataset) -> None:
    """Write what `load_run` reads. If a setting cannot be stored, the file says so instead."""
    content: dict[str, Any] = {"key": dataset.key, "n_positions": dataset.n_positions}
    try:
        settings = {"cache_dir": dataset.cache_dir, "fold_room": dataset.fold_room, "recipe": dataset.recipe}
        content |= named_code.to_json(settings, _as_settings)
    except InputError as error:
        content["obstacle"] = str(error)
    write_json(folder / FILE_NAME, content, FORMAT_VERSION)


def load_run(
    folder: Path | str,
    columns: Sequence[str] | None = None,
    *,
    cache_dir: Path | str | None = None,
    imports: Sequence[str] = (),
) -> Dataset:
    """The data set of a `train` run, with the run's folds. Rows that its cache has lost are made again.

    Args:
        folder: The run's `out_dir`.
        columns: As for `Dataset`.
        cache_dir: By default, the run's own.
        imports: The modules of any classes and features of your own that are not yet imported.

    Raises:
        InputError: The run's recipe now gives other rows, because your code or its files have changed.
    """
    path = Path(folder).expanduser() / FILE_NAME
    require(path.is_file(), f"{folder} has no {FILE_NAME}. If it is a run of release 0.1.0, repeat its command")
    content = read_json(path, FORMAT_VERSION)
    try:
        require("obstacle" not in content, content.get("obstacle", ""))
        own_cache_dir = named_code.from_json(content["cache_dir"])
        restore = functools.partial(_restored, cache_dir or own_cache_dir, named_code.import_modules(imports))
        recipe, fold_room = named_code.from_json([content["recipe"], content["fold_room"]], restore=restore)
        dataset = Dataset(
            recipe, content["n_positions"], cache_dir or own_cache_dir, columns=columns, fold_room=fold_room
        )
        require(
            dataset.key == content["key"] or _is_only_rewritten(dataset, path.parent, content),
            "its recipe now gives other rows, since code or files have changed",
        )
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise InputError(f"the rows of {folder} cannot be opened: {error}") from error
    return dataset


def _is_only_rewritten(dataset: Dataset, folder: Path, content: dict[str, Any]) -> bool:
    """Whether only the hash of the user's code has changed, as after an edited comment, and the rows have not."""
    recipe, identity = dataset.recipe, read_json(folder / "results.json", RESULTS_VERSION)["dataset"]["recipe"]
    if _without_code(identity) != _without_code(recipe.identity()):
        return False
    positions = np.genfromtxt(folder / "positions.csv", delimiter=",", names=True)
    stored = {name: positions[name] for name in ("npm_db",) if name in recipe.standard_columns}
    shards = ShardFolder(named_code.from_json(content["cache_dir"]) / "datasets" / content["key"], ())
    if shards.holds(0):
        stored |= read_shard(shards.path(0), ["distance_m", "level_db", "drr_db", "c50_db", "srr_db"])
    dataset.ensure((), recipe.estimator.choose_device("auto", recipe.n_taps))
    rows = dataset.load(list(stored))
    if "npm_db" in rows:  # positions.csv has the mean over an array's microphones.
        rows["npm_db"] = rows["npm_db"].reshape(len(dataset), -1).mean(-1)
    return bool(stored) and all(
        np.allclose(rows[name][: len(old)], old[: len(dataset)], rtol=0, atol=_ROUNDING_DB)
        for name, old in stored.items()
    )


def _without_code(identity: dict[str, Any]) -> dict[str, Any]:
    def shorn(part: dict[str, Any]) -> dict[str, Any]:
        return {name: each for name, each in part.items() if name not in ("kind", "own_code")}

    return json.loads(json.dumps(identity), object_hook=shorn)


def _as_settings(value: Any) -> Any:
    if isinstance(value, SelectedClips):
        return {"_clips_": value.clips, "corpus": value.corpus}
    if hasattr(value, "arguments"):  # a prepared corpus
        return {"_noise_" if value.kind == "noise" else "_corpus_": value.arguments}
    if isinstance(value, _PARTS) and is_dataclass(value):
        return {"_part_": named_code.dotted_name(type(value)), **named_code.settings_of(value)}
    is_function = callable(value) and hasattr(value, "__qualname__")
    return {"_function_": named_code.dotted_name(value)} if is_function else value


def _restored(cache_dir: Path | str, imports: Sequence[str], settings: dict[str, Any]) -> Any:
    """Undoes `_as_settings`."""
    if "_corpus_" in settings:
        from relrir_torch.audio.corpus import load_corpus  # other signals do without the sound-file packages

        return load_corpus(**settings["_corpus_"], cache_dir=cache_dir)
    if "_noise_" in settings:
        from relrir_torch.audio.corpus import load_noise

        return load_noise(**settings["_noise_"], cache_dir=cache_dir)
    if "_clips_" in settings:
        return SelectedClips(settings["corpus"], list(settings["_clips_"]))
    if "_function_" in settings:
        return named_code.find_object(settings["_function_"], imports=imports)
    if "_part_" in settings:
        return named_code.find_object(settings.pop("_part_"), _PARTS, imports)(**settings)
    return settings
