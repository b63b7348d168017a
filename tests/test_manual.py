"""The manual is true: its links lead somewhere, its options exist, and the tutorial works."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import typer

from brothwatch.cli import app
from tests.service.harness import Process

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_lead_to_a_page_and_a_heading_and_the_readme_lists_every_page():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_commands_have_the_options_that_the_pages_give_them():
    root, unknown, count = typer.main.get_command(app), [], 0
    for page in PAGES:
        text = page.read_text("utf-8").replace("\\\n", "")
        for line in re.findall(r"(?m)(?:^|^\$ |`)brothwatch ([^`#|\n]+)", text):
            command, words = root, shlex.split(line)
            while words and words[0][0].isalpha() and hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            known = {"--help", *(name for each in command.params for name in each.opts)}
            unknown += [(page.name, w) for w in words if re.match("--?[a-z]", w) and w not in known]
            count += 1
    assert unknown == []
    assert count > 100


def test_tutorial_leads_from_files_to_an_acknowledged_alarm(tmp_path):
    blocks = BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text("utf-8"))
    commands = "".join(text for language, text in blocks if language == "sh")
    before, after = commands.split("brothwatch serve\n")
    (promised,) = [text.strip() for language, text in blocks if not language]

    def shell(script, **variables):
        own = f'brothwatch() {{ {shlex.quote(sys.executable)} -m brothwatch "$@"; }}\n'
        done = subprocess.run(
            ["bash", "-ec", own + script],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    shell(before)
    with Process("serve", "--port", 0, cwd=tmp_path, token="") as service:
        token, url = service.wait_for(r"bw_\S+"), service.wait_for(r"http://[\d.:]+")
        printed = shell(after.replace("THE_TOKEN", token), BROTHWATCH_URL=url)
        assert re.search(".+".join(map(re.escape, promised.split("..."))), printed)

        service.ready().http.headers["Authorization"] = f"Bearer {token}"
        assert service.get("/reactors/R1/latest")["predictions"]["vcd"]["quality"] == "good"
        (alarm,) = service.items("/alarms", kind="deviation")
        assert alarm["contributions"][0]["variable"] == "glucose"
        assert service.post(f"/alarms/{alarm['id']}/acknowledge")["state"] == "acknowledged"
