import base64
from pathlib import Path
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup

from neurolcs.reports.page import Picture


class Report:
    """A written page, as a reader meets it."""

    def __init__(self, path):
        self.soup = BeautifulSoup(Path(path).read_bytes(), "html.parser")
        self.titles = [heading.text for heading in self.soup("h2")]
        self.notes = " ".join(note.text for note in self.soup(class_="note"))
        self.facts = {name.text: name.find_next("dd").text for name in self.soup("dt")}

    def section(self, title):
        return self.soup.find("h2", string=title).parent

    def rows(self, title):
        names, *rows = (
            [cell.get_text("\n", strip=True) for cell in row(["th", "td"])]
            for row in self.section(title)("tr")
        )
        return [dict(zip(names, row, strict=True)) for row in rows]

    def drawn_text(self, title):
        addresses = (image["src"].partition(",")[2] for image in self.section(title)("img"))
        pictures = (ElementTree.fromstring(base64.b64decode(text)) for text in addresses)
        return {text.text for picture in pictures for text in picture.iterfind(".//{*}text")}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def report(cli, monkeypatch):
    """Run the command and read its page. Drawing is slow, so it is left out unless asked for."""

    def run(*arguments, draw=False):
        with monkeypatch.context() as patch:
            if not draw:
                patch.setattr(Picture, "address", lambda _: "")
            code, out, error = cli("report", *arguments)
        assert code == 0, error
        page = Report(out.splitlines()[-1].removeprefix("Wrote "))
        assert error.count("note: ") == len(page.soup(class_="note"))
        return page

    return run
