"""Extract the examples from the README and the manual."""

import re

from tests.support.paths import REPOSITORY_ROOT


def read_code_blocks(page, language):
    """The fenced blocks of one language in a Markdown page, whose path is relative to the repository."""
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / page).read_text("utf-8"), re.DOTALL)
