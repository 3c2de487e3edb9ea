"""Reads the manual's fenced blocks, links and headings."""

import dataclasses
import itertools
import re
import shlex
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = sorted(
    str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
)

_FENCE = re.compile(r"^ *(`{3,}|~{3,})([^\n]*)\n(.*?)^ *\1$", re.DOTALL | re.MULTILINE)
_STATED_OUTPUT = re.compile(r"^ *(?:print\(|printf\(|std::cout).* (?:#|//) (.*)$", re.MULTILINE)
_BEFORE_A_COMMAND = re.compile(r"sudo|do|done|\w+=.*")


@dataclasses.dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def _blocks(page):
    text = text_of(page)
    for match in _FENCE.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        yield Block(page, line, match[2].strip(), textwrap.dedent(match[3]))


BLOCKS = [block for page in PAGES for block in _blocks(page)]


def first_on_page(block):
    return next(it for it in BLOCKS if (it.page, it.language) == (block.page, block.language))


def _prose(page):
    return _FENCE.sub("", text_of(page))


def quoted_in(page):
    """The page's `code`, outside its examples."""
    return [" ".join(it.split()) for it in re.findall(r"`([^`]+)`", _prose(page))]


def links_of(page):
    """The file and the heading, which may be empty, of each link within the project."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", _prose(page))):
        path, _, heading = target.partition("#")
        yield (ROOT / page).parent / path if path else ROOT / page, heading


def headings_of(page):
    """As a link spells them."""
    titles = re.findall(r"^#+ (.*)$", _prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in titles}


def stated_output(code):
    """The comment after each line that prints."""
    return "".join(f"{line}\n" for line in _STATED_OUTPUT.findall(code))


def shell_lines(script):
    """Each line, joined to those that continue it, with the words of each command in it."""
    line = ""
    for part in script.splitlines(keepends=True):
        line += part
        if line.endswith("\\\n"):
            line = line[:-2]
            continue
        words = shlex.shlex(line, posix=True, punctuation_chars=";&|")
        words.whitespace_split = True
        try:
            groups = [list(it) for _, it in itertools.groupby(words, _is_separator)]
        except ValueError:  # a quotation is still open
            continue
        commands = (list(itertools.dropwhile(_BEFORE_A_COMMAND.fullmatch, it)) for it in groups)
        yield line, [it for it in commands if it and it[0] != "for" and not _is_separator(it[0])]
        line = ""
    assert not line, f"this never ends: {line}"


def _is_separator(word):
    return not word.strip(";&|")


def transcript(session):
    """Each command of a console block, with what it prints."""
    return [step.split("\n", 1) for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]]
