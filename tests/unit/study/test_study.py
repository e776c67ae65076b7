"""Validation of a study's keys, and the message for each invalid one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcuq.errors import InputError
from hpcuq.study.schema import PRIOR_KEYS
from tests.unit.study.conftest import DELETE, UNIFORM_PRIOR

INVALID_EDITS = [
    ({"sampeler": {}}, "no key `sampeler` here. Did you mean 'sampler'"),
    ({"sampler.burnin": 5}, "sampler: there is no key `burnin` here. Did you mean 'burn_in'"),
    ({"parameters.a.max": 5}, "parameters.a: .*Did you mean 'upper'"),
    ({"noise.seed": 5}, "above the first"),
    ({"noise.variance": 4}, "square root"),
    ({"noise": DELETE}, r"\[noise\] is missing.*no default"),
    ({"data.outputs": DELETE}, "data.outputs is missing"),
    ({"data.outputs": []}, "`outputs` is empty"),
    ({"data.outputs": ["y", 3]}, r"data.outputs\[1\]: found 3. Give text in quotes"),
    ({"data.file": DELETE}, "data: give either `file"),
    ({"data.file": 3}, "data.file: found int"),
    ({"seed": -1}, "seed: found -1. Give 0 or more"),
    ({"seed": True}, "seed: found true. Give a whole number"),
    ({"noise.sd": True}, "noise.sd: found true. Give a number or text in quotes or a table"),
    ({"noise.sd": -2}, "noise.sd: found -2. Give a number above 0"),
    ({"noise.sd": {"prior": "cauchy", "location": 0, "scale": "2"}}, "noise.sd.scale: found the text '2'. Give a num"),
    ({"noise.sd": {"prior": "couchy"}}, "noise.sd.prior: .*Did you mean 'cauchy'"),
    ({"noise.sd": "sigmas"}, "Did you mean 'sigma'"),
    ({"noise": 2.0}, "noise: found 2.0. Give a table of keys, such as { sd = 2.0 }"),
    ({"parameters.a": 1.0}, "parameters.a: found 1.0. Give a table"),
    ({"parameters.b.fixed": True}, "parameters.b.fixed: found true. Give a number\\."),
    ({"parameters.a.upper": float("inf")}, "parameters.a.upper: found inf"),
    ({"parameters.a.upper": DELETE}, "Add `upper`"),
    ({"parameters.a.upper": -1}, "Put `lower` below `upper`"),
    ({"parameters.a.mean": 1}, "not `mean`"),
    ({"parameters.a.prior": DELETE}, "`prior` is missing"),
    ({"parameters.a.prior": "loguniform"}, "positive `lower`"),
    ({"parameters.a": {"prior": "lognormal", "log_mean": 2e5, "log_sd": 1}}, "natural logarithm"),
    ({"parameters.a": {"prior": "normal", "mean": 0, "sd": 1, "lower": 90}}, "no mass"),
    ({"parameters.a.nominal": 6}, "parameters.a: nominal = 6.0 lies outside the prior"),
    ({"parameters.a": {"prior": "gamma", "shape": 2, "scale": 1, "nominal": -1}}, "outside the prior"),
    ({"parameters.b": UNIFORM_PRIOR | {"fixed": 6}}, "fixed = 6 lies outside"),
    ({"parameters.a.fixed": 1}, "nothing to infer"),
    ({"parameters.a.spread": {"prior": "normal", "mean": 0, "sd": 1}}, "allows negative"),
    ({"parameters.b.spread": UNIFORM_PRIOR}, "Delete `fixed` or `spread`"),
    ({"parameters.a.spread": UNIFORM_PRIOR, "data.experiment": DELETE}, "only one experiment"),
    ({"parameters.a.spread": UNIFORM_PRIOR, "parameters.a_spread": UNIFORM_PRIOR}, "the spread of a"),
    ({"parameters.load": UNIFORM_PRIOR}, "parameters.load: .*a condition"),
    ({"parameters.draw": UNIFORM_PRIOR}, "axis of the posterior"),
    ({"parameters.noise_sd": UNIFORM_PRIOR, "noise.sd": UNIFORM_PRIOR}, "inferred for the noise"),
    ({"parameters.m/s": UNIFORM_PRIOR}, "cannot name"),
    ({"data.outputs": ["yy"]}, "data.outputs: .*data.csv has no column 'yy'. Did you mean 'y'"),
    ({"data.outputs": ["y", "Y"]}, "already named"),
    ({"data.conditions": ["y"]}, "already named in `outputs`"),
    ({"data.conditions": ["laod"]}, "Did you mean 'load'"),
    ({"data.time": "test"}, "both `time` and `experiment`"),
    ({"data.exclude": ["07"]}, "data.exclude: there is no experiment '07'. Did you mean '007'"),
    ({"data.exclude": ["B"], "data.experiment": DELETE}, "Split the table"),
    ({"data.exclude": ["B"], "data.validate": ["B"]}, "in both"),
    ({"data.exclude": ["B"], "data.validate": ["007"]}, "left to fit"),
    ({"data.exclude": ["B", "007"]}, "left to fit"),
    ({"data.file": "runs/*.csv"}, "no file matches"),
    ({"surrogate.rule": "clenshaw"}, "Did you mean 'clenshaw-curtis'"),
    ({"surrogate.refine": "false"}, "Give true or false"),
    ({"surrogate": {"kind": "none", "refine": False, "batch": 4}}, "Delete `batch`, `refine`"),
    ({"surrogate.kind": "none", "model.offline": True}, "not offline"),
    ({"surrogate.max_points": 10_001}, "Set max_points = 10000"),
    ({"surrogate": {"precision": 9, "max_points": 6}}, r"has 10 points; `max_points` allows 6. Set precision = 5"),
    ({"surrogate.max_points": 1}, "Raise `max_points`"),
    ({"surrogate.precision": 10**18}, "Set precision = 40"),
    ({"sampler.chains": 1}, "Give 2 or more"),
    ({"sampler.chains": 10**6}, "The limit is 4,096"),
    ({"sampler.steps": 10.5}, "whole number"),
    ({"sampler.proposal_sd": 0.1}, "adapts its own proposal"),
    ({"sampler": {"algorithm": "metropolis", "proposal_sd": {"A": 1}}}, "Did you mean 'a'"),
    ({"sampler": {"algorithm": "metropolis", "proposal_sd": {"a": 0}}}, "sampler.proposal_sd.a: found 0"),
    ({"sampler": {"algorithm": "am", "steps": 2000}}, r"burn_in = 2000 \(the default\)"),
    ({"sampler": {"steps": 100, "burn_in": 61, "thin": 10}}, "fewer than 4 draws"),
]


@pytest.mark.parametrize(("edits", "message"), INVALID_EDITS, ids=[message[:30] for _, message in INVALID_EDITS])
def test_error_names_the_file_the_key_and_the_correction(build_study, edits, message):
    with pytest.raises(InputError, match=f"study.toml: .*{message}"):
        build_study(edits)


KEY_PATHS = sorted(
    {key_path for edits, _ in INVALID_EDITS for key_path in edits} | {"noise.covariance", "noise.outputs.y.sd"}
)
STRINGS = st.sampled_from(["y", "t", "test", "B", "", "none", "normal", "gamma", "lognormal", "*", "a\0", "data.csv"])
NUMBERS = st.floats() | st.integers(-2, 9) | st.sampled_from([10**400, 2**63, 1e-320])
VALUES = st.recursive(
    STRINGS | NUMBERS | st.booleans() | st.none() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(STRINGS | st.just("prior"), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.dictionaries(st.sampled_from(KEY_PATHS), VALUES, min_size=1, max_size=2))
def test_arbitrary_keys_give_a_study_or_an_input_error(build_study, edits):
    try:
        study = build_study(edits)
    except InputError as error:
        assert "study.toml: " in str(error) and "pydantic" not in str(error) and "Input should" not in str(error)
    else:
        assert study.priors and study.data.fitted.any()


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.data())
def test_any_accepted_prior_has_finite_quantiles(build_study, data):
    name = data.draw(st.sampled_from(list(PRIOR_KEYS)))
    number = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-50, 50)
    bounds = {key: number for key in ("lower", "upper") if key not in PRIOR_KEYS[name]}
    keys = data.draw(st.fixed_dictionaries(dict.fromkeys(PRIOR_KEYS[name], number), optional=bounds))
    try:
        prior = build_study({"parameters.a": {"prior": name} | keys}).priors["a"]
    except InputError as error:
        assert "parameters.a" in str(error)
    else:
        assert np.isfinite(prior.quantile([0.01, 0.5, 0.99])).all()
        if prior.logarithmic:
            assert np.isfinite(prior.bounds[0])
        assert np.isfinite(prior.log_normalizer)
