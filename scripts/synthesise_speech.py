"""Rebuild the built-in speech sample. Needs `pip install piper-tts huggingface_hub`."""

from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
FOLDER = Path(__file__).parents[1] / "relrir_torch" / "audio" / "sample"

if __name__ == "__main__":
    model, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json"))
    voice = PiperVoice.load(model, config)
    for number, sentence in enumerate((FOLDER / "sentences.txt").read_text(encoding="utf-8").splitlines()):
        samples = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(sentence)])
        # A quarter of full scale saves two bits a sample, which keeps the folder under 4 MB.
        soundfile.write(FOLDER / f"{number:02d}.flac", samples / 4, voice.config.sample_rate, "PCM_16")
