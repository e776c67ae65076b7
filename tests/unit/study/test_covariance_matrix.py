"""The explicit matrix in `noise.covariance`."""

import numpy as np


def test_missing_measurement_is_omitted_from_the_covariance(build_study, tmp_path):
    matrix = np.diag(np.arange(1.0, 7)) + 0.25
    matrix[1, :] = matrix[:, 1] = np.nan
    path = tmp_path / "covariance.txt"
    np.savetxt(path, matrix)
    study = build_study({"noise": {"covariance": path}})
    cells = np.flatnonzero(study.data.fitted)
    assert cells.tolist() == [0, 2, 3, 4, 5]
    np.testing.assert_allclose(study.noise.compute_covariance(cells, {}), matrix[np.ix_(cells, cells)])
