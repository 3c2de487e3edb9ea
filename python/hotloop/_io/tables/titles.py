"""What a column's title says about it, in any case and spelling."""

import re
import unicodedata

_THINGS = (  # what a row may stand for
    "sample|subject|subj|patient|participant|respondent|person|individual|animal|specimen|case|"
    "user|customer|student|employee|item|product|record|obs|observation|row|site|station|plot|"
    "gene|entrez|entrezgene|transcript|probe|feature|otu|asv|tax|taxon|taxa|species|label"
)
_GROUPS = (  # what whole numbers may be the codes of
    "class|target|group|cluster|category|type|batch|block|run|rep|replicate|trial|treatment|"
    "condition|cell|well|plate|country|region|city|year|date|timestamp|zip|zipcode|postcode|"
    "fips|chr|chrom|chromosome|strand"
)
_NUMBERS = "no|nr|num|number|nummer|numero|code|codigo|key|serial|index|idx"
_SURE = "id|ids|identifier|identifiant|name|accession|barcode|uuid"

_IDENTIFIER = re.compile(
    rf"(.* )?({_SURE})|id [a-z ]+|({_THINGS}|{_GROUPS})(id|name)|id({_THINGS}|{_NUMBERS})"
    r"|index|idx|row ?names|unnamed 0"
)
_THING = re.compile(rf"({_THINGS})s?|({_THINGS}|{_GROUPS}) ?({_NUMBERS})")
_CODE = re.compile(rf"(.* )?({_GROUPS}|{_NUMBERS}|label)")
TOTAL = re.compile(r"(grand |sub ?|row )?(totals?|sums?)|summe|gesamt|mean|average")
# What mothur, QIIME, HTSeq and STAR write beside their counts, and then what annotates a gene.
_BOOKKEEPING = re.compile(
    r"num otus|confidence|base mean|total (counts?|reads)|no feature|ambiguous|too low a qual|"
    r"not aligned|alignment not unique|n (unmapped|multimapping|no feature|ambiguous)"
)
_ANNOTATION = re.compile(r"(.* )?(length|len|start|end|stop|pos|position)|width|size|gc")
_GENOMIC = re.compile(r"(.* )?(gene|transcript|target|otu|asv|chr|chrom|effective|eff)( ?id| .*)?")
_LEADING_TITLES = 6
_ACCENT, _WORD_BREAK = re.compile(r"[\u0300-\u036f]"), re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def words(title: str) -> str:
    """Lower-case words without accents: "SampleID" and "sample_id" are both "sample id"."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", title))
    return _WORD_BREAK.sub(" ", plain).strip().lower()


def is_identifier(title: str) -> bool:
    return title == "#" or bool(_IDENTIFIER.fullmatch(words(title)))


def mention_genes(titles: list[str]) -> bool:
    return any(_GENOMIC.fullmatch(words(title)) for title in titles[:_LEADING_TITLES])


def may_be_label(title: str, is_whole: bool = True, has_genes: bool = False) -> bool:
    """Whether numbers under this title may be something other than a feature."""
    patterns = [_IDENTIFIER, _THING, TOTAL, _BOOKKEEPING]
    patterns += [_CODE] * bool(is_whole) + [_ANNOTATION] * has_genes
    text = words(title)
    return any(pattern.fullmatch(text) for pattern in patterns)
