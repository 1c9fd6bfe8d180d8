import re
import runpy
from pathlib import Path

from conftest import ROOT, read, shell


def test_the_command_reference_is_current():
    generated = runpy.run_path(ROOT / "docs/generate.py")["page"]()
    assert (ROOT / "docs/commands.md").read_text() == generated, "run python docs/generate.py"


def example(page, heading):
    text = (ROOT / page).read_text()
    return re.search(rf"^#+ {heading}$.*?^```\w+\n(.*?)^```", text, re.DOTALL | re.MULTILINE)[1]


def test_the_stages_and_the_stack_run_as_the_manual_shows(sd):
    Path("data").symlink_to(ROOT / "data")
    stages = example("README.md", "The stages").replace(". .venv/bin/activate", "set -e")
    shell(stages + example("docs/methods.md", "Stacking"))
    for result in ("result.h5", "stacked.h5"):
        right = read(result, "predicted") == read(result, "labels")
        assert right[read(result, "split") == 1].mean() > 0.8


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
