import numpy as np
import pytest

from hpcuq.reporting.figures.text import fit_text, measure_text


@pytest.mark.parametrize("seed", range(20))
def test_text_fits_its_width_and_keeps_its_words_whole(seed):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("aimW$é"), length)) for length in rng.integers(1, 25, rng.integers(1, 12))]
    width = rng.uniform(0.6, 2.5)
    max_lines = int(rng.integers(1, 4))
    text, font_size = fit_text(" ".join(words), width, max_lines)
    assert len(text.splitlines()) <= max_lines
    assert max(measure_text(line, font_size) for line in text.splitlines()) <= width + 1e-9
    kept_words = text.removesuffix(" …").split()
    assert kept_words == (words[: len(kept_words)] if text.endswith("…") else words)


def test_identifier_shrinks_before_it_breaks_at_an_underscore():
    assert fit_text("film_boiling_multiplier", 1.0, 2).text == "film_boiling_multiplier"
    assert fit_text("film_boiling_multiplier", 0.7, 2) == ("film_boiling_\nmultiplier", 8)
