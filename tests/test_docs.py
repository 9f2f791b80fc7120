"""Runs the Python in the manual, and the examples of automatic differentiation."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A block right under a comment that begins with "not run" is left out.
BLOCK = re.compile(r"^(<!-- not run.*?\n)?```python\n((?s:.*?))^```", re.MULTILINE)


def extract_blocks(page):
    text = page.read_text(encoding="utf-8")
    # Leading blank lines keep the line numbers of a traceback correct.
    matches = (match for match in BLOCK.finditer(text) if not match[1])
    return ["\n" * text.count("\n", 0, match.start(2)) + match[2] for match in matches]


PAGES = [
    page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    # test_integrations.py runs the recipes, and checks what they write.
    if extract_blocks(page) and page.name != "recipes.md"
]
EXAMPLES = sorted([*ROOT.glob("examples/jax_*.py"), *ROOT.glob("examples/torch_*.py")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples_run(page, request, tmp_path, monkeypatch):
    if any("import ray" in block for block in extract_blocks(page)):
        request.getfixturevalue("local_ray")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in extract_blocks(page):
        exec(compile(block, page, "exec"), names)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_improves_on_first_trial(example):
    result = runpy.run_path(str(example), run_name="__main__")["result"]
    assert result.fun < result.study.trials[0].value
