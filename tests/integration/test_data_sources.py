import tomllib

import pandas
import pytest

import hpcuq


@pytest.mark.slow
def test_workbook_and_data_frame_give_the_same_draws_as_csv(run_cli, tmp_path):
    run_cli("init", "python", "my study")
    study_path = tmp_path / "my study" / "study.toml"
    keys = tomllib.loads(study_path.read_text())
    data_frame = pandas.read_csv(study_path.with_name("data.csv")).rename(columns=str.title)
    data_frame.to_excel(study_path.with_name("data.xlsx"), startrow=2)

    def sample_start(data_source):
        study = hpcuq.Study(study_path, **keys | {"data": keys["data"] | {"file": data_source}})
        return hpcuq.calibrate(study).draws["start"]

    expected = sample_start("data.csv")
    assert abs(expected.mean() - 85) < 4 * expected.std() < 2
    assert (sample_start("data.xlsx") == expected).all()
    assert (sample_start(data_frame) == expected).all()
