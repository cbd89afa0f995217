"""Every link of the manual leads to a file, and to a heading if it names one."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def headings(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(page, link):
    name, _, heading = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not heading or heading in headings(target))


def test_no_link_is_broken():
    links = [
        (page, link)
        for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))
        for link in re.findall(r"\]\(([^):]+)\)", page.read_text(encoding="utf-8"))
    ]
    assert len(links) > 100
    assert [f"{page.name}: {link}" for page, link in links if not leads_somewhere(page, link)] == []
