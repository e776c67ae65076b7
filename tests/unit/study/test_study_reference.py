"""docs/study.md against the schema."""

import re
import tomllib
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

import hpcuq
from hpcuq.io.tables import settings as table_settings
from hpcuq.study import datasets, limits, model_schema, schema
from hpcuq.study.section import Section
from hpcuq.study.study import StudySpec
from tests.support.paths import REPOSITORY_ROOT

PAGE = (REPOSITORY_ROOT / "docs" / "study.md").read_text()
TEXT_BY_HEADING = {part.split("\n")[0].strip("`"): part for part in re.split(r"^#+ ", PAGE, flags=re.MULTILINE)}
INTERNAL_LIMITS = {"MAX_TEXT_COLUMN_CHARACTERS", "MAX_QUOTED_CELL_LENGTH"}
SECTIONS = {
    "Top level": StudySpec,
    "[parameters.NAME]": schema.ParameterSpec,
    "[joint_prior]": schema.JointPriorSpec,
    "[data]": schema.DataSpec,
    "[data.uncertainty]": schema.UncertaintySpec,
    "[noise]": schema.NoiseSpec,
    "[noise.discrepancy]": schema.DiscrepancySpec,
    "[model]": model_schema.ModelSpec,
    "[model.success]": model_schema.SuccessSpec,
    "[model.outputs.NAME]": model_schema.ReaderSpec,
    "[datasets.NAME]": datasets.DatasetSpec,
    "[surrogate]": schema.SurrogateSpec,
    "[sampler]": schema.SamplerSpec,
}


def walk_annotation(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from walk_annotation(argument)


def test_every_section_of_the_schema_has_a_table():
    for section in SECTIONS.values():
        annotations = [
            annotation for field in section.model_fields.values() for annotation in walk_annotation(field.annotation)
        ]
        for nested_section in (
            annotation for annotation in annotations if isinstance(annotation, type) and issubclass(annotation, Section)
        ):
            assert any(issubclass(documented, nested_section) for documented in SECTIONS.values()), nested_section


@pytest.mark.parametrize("heading", SECTIONS)
def test_the_table_has_every_key_choice_and_default(heading):
    rows = [line.split("|") for line in TEXT_BY_HEADING[heading].splitlines() if line.startswith("| `")]
    defaults = {key: row[2].strip(' `"') for row in rows for key in re.findall(r"`(\w+)`", row[1])}
    fields = {field.alias or name: field for name, field in SECTIONS[heading].model_fields.items()}
    assert set(defaults) == set(fields)
    for key, field in fields.items():
        if isinstance(field.default, str | int | float):
            assert defaults[key] == str(field.default).lower(), key
        for choices in (
            annotation for annotation in walk_annotation(field.annotation) if get_origin(annotation) is Literal
        ):
            assert all(f'`"{choice}"`' in TEXT_BY_HEADING[heading] for choice in get_args(choices)), key


@pytest.mark.parametrize("example_index", range(PAGE.count("```toml")))
def test_each_example_is_a_valid_study(example_index):
    examples = [tomllib.loads(text) for text in re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)]
    study_path = Path(hpcuq.__file__).parent / "examples" / "python" / "study.toml"
    assert hpcuq.Study(study_path, **examples[0] | examples[example_index]).priors


def test_python_example_builds_a_study():
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], namespace)
    assert namespace["study"].data.fitted.sum() == 5


def test_the_stated_limits_are_the_enforced_ones():
    enforced = [
        value
        for name, value in (vars(limits) | vars(table_settings)).items()
        if name.startswith("MAX_") and name not in INTERNAL_LIMITS
    ]
    assert sorted(re.findall(r"\d[\d,]*\d", TEXT_BY_HEADING["Limits"])) == sorted(f"{value:,}" for value in enforced)
