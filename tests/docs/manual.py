"""The README and the pages under docs/, cut into prose, quoted names and snippets."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TEST_BIN_DIR"]).parent
PLAIT = BUILD / "bin" / "plait"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)


class Page:
    def __init__(self, path):
        self.path, self.text = path, path.read_text()
        self.prose = FENCED.sub("", self.text)
        self.quoted = [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", self.prose)]
        self.code = "\n".join([*self.quoted, *(body for _, body in FENCED.findall(self.text))])

    def snippets(self, language):
        return [body for tag, body in FENCED.findall(self.text) if tag == language]


PAGES = {path.stem: Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def found_in_pages(find):
    """All that `find(page)` yields, each behind the name of its page."""
    return sorted({f"{name}: {what}" for name, page in PAGES.items() for what in find(page)})


def read_all(*patterns):
    paths = (path for pattern in patterns for path in ROOT.glob(pattern))
    return "\n".join(path.read_text() for path in paths)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
