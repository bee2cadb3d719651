from relrir_torch.report.tables import latex_text


def test_a_name_has_nothing_left_that_stops_pdflatex():
    assert latex_text("β_1 & λ=50% Ω") == r"$\beta$\_1 \& $\lambda$=50\% $\Omega$"
