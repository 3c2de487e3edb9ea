"""Names in CSV. An apostrophe keeps a spreadsheet from running one, or making a number of it."""

import re

_AT_RISK = re.compile(
    r"""
    (?! (0|[1-9][0-9]{0,10}) \Z )   # a short whole number is shown just as it is written
    \s* (
        [-+=@\uff0b\uff0d\uff1d\uff20]            # formulas
      | [\d'\#] | [.,($€£¥]\s*\d                  # numbers, dates, times and errors
      | (true|false) \s* \Z
      | (jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?
         |oct(ober)?|nov(ember)?|dec(ember)?) [-\s./]* \d [-\d\s.,/]* \Z   # SEPT2 is a gene
    )""",
    re.IGNORECASE | re.VERBOSE,
)


def to_cell(name: str, separator: str = ",", is_exact: bool = False) -> str:
    cell = "'" + name if not is_exact and _AT_RISK.match(name) else name
    special = '"\r\n' + (separator if is_exact else ",;|\t")  # a spreadsheet may split at any
    return '"' + cell.replace('"', '""') + '"' if any(c in cell for c in special) else cell


def from_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _AT_RISK.match(cell[1:]) else cell
