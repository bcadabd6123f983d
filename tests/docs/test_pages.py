"""Links lead somewhere, and no page is out of reach."""

import re

from manual import PAGES, ROOT, Page, found_in_pages


def links(page):
    for target in re.findall(r"\]\(([^):]+)\)", page.prose):
        path, _, anchor = target.partition("#")
        yield (page.path.parent / path).resolve() if path else page.path, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    def broken(page):
        for path, anchor in links(page):
            if not path.exists() or (anchor and anchor not in anchors(Page(path))):
                yield f"{path.relative_to(ROOT)}#{anchor}"

    assert found_in_pages(broken) == []


def test_the_readme_lists_every_page():
    listed = {path.stem for path, _ in links(PAGES["README"])}
    assert set(PAGES) - listed == {"README"}
