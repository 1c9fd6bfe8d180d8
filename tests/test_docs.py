import re
import runpy

from conftest import ROOT


def test_the_command_reference_is_current():
    generated = runpy.run_path(ROOT / "docs/generate.py")["page"]()
    assert (ROOT / "docs/commands.md").read_text() == generated, "run python docs/generate.py"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
