from hpcuq.reporting.export.dakota import format_descriptors


def test_descriptors_are_valid_and_distinct():
    assert format_descriptors(["a b", "a_b", "it's", "1e3", "k"]) == ["'a_b'", "'a_b_'", "'it_s'", "'_1e3'", "'k'"]
