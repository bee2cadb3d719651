"""The operators that we write for ONNX, under ONNX Runtime and beside torch's own."""

import numpy as np
import torch

from relrir_torch.export import formats


class Operators(torch.nn.Module):
    def forward(self, signal):
        spectrum = torch.fft.rfft(signal, 3000)
        turned = spectrum * torch.polar(torch.ones(1501), 40 * torch.fft.rfftfreq(3000)) / (spectrum.abs() + 2 + 1j)
        mixed = (turned.conj() - 0.5 * spectrum.sgn() + (0.01 * spectrum).exp())[:, None].expand(-1, 2, -1)[:, 1]
        mixed = mixed + torch.zeros_like(spectrum) + torch.full_like(spectrum, 2 - 1j)
        gaps = signal.where(signal > -1, torch.nan)
        real = [signal.cummax(-1).values, signal.cummin(-1).values, signal.flip(-1).copysign(signal)]
        return torch.fft.irfft(mixed), torch.cat([*real, gaps.nanquantile(0.3, -1, keepdim=True)], -1)


def test_they_give_what_torch_gives(tmp_path):
    file, signal = tmp_path / "operators.onnx", torch.randn(3, 700)
    formats.write(formats.trace(Operators(), {"signal": torch.randn(2, 700)}, False), ["signal"], {}, file)
    for found, wanted in zip(formats.reopen(file)({"signal": signal}), Operators()(signal), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
