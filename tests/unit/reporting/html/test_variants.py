from dataclasses import replace

from hpcuq.io.hdf5.posterior import read_posterior, write_posterior
from hpcuq.reporting.html.results import Variant
from hpcuq.reporting.html.variants import _build_scores_table
from tests.support.synthetic_results import make_paper_like_draws, write_synthetic_results


def test_variants_are_ranked_only_on_the_same_measurements(tmp_path):
    variants = []
    for name, factor, log_score in (("seconds", 1, -2.0), ("wider", 1, -3.0), ("milliseconds", 1000, -9.0)):
        scores = [{"experiment": "a", "named": False, "measurements": 1, "covered": 1, "log_score": log_score}]
        record = read_posterior(
            write_synthetic_results(tmp_path, make_paper_like_draws(1), left_out=scores) / "posterior.h5"
        )
        record = replace(record, observed_data={"y": factor * record.observed_data["y"]})
        write_posterior(tmp_path / name / "posterior.h5", record)
        variants.append(Variant(name, tmp_path / name, read_posterior(tmp_path / name / "posterior.h5")))
    table = _build_scores_table(variants)
    assert [row[table.header.index("against the best")] for row in table.rows] == [0, -1, None]
