"""No column of labels becomes a feature, and no row is dropped, in silence."""

import gzip
from pathlib import Path

import pytest

from support.images import hotloop, on_a_terminal

COUNTS = "# Constructed from biom file\n#OTU ID\t{}\t{}\ttaxonomy\n7\t1\t3\tk__A; p__B\n9\t3\t1\t\n"
FEATURE_COUNTS = (
    '# Program:featureCounts v2.0.1; Command:"featureCounts" "-o" "counts.txt"\n'
    "Geneid\tChr\tStart\tEnd\tStrand\tLength\ta.bam\tb.bam\n"
    "g1\tchr1;chr1\t11;50\t40;90\t+;+\t71\t1\t2\ng2\tchr2\t5\t904\t-\t900\t4\t6\n"
)


@pytest.fixture
def pdist(tmp_path, monkeypatch, capsys):
    """Gives the status, the lines of the result below its header, and the messages."""
    monkeypatch.chdir(tmp_path)

    def run(content, flags=""):
        Path("t.txt").write_text(content, "utf-8")
        status = hotloop(f"pdist t.txt --metric cityblock {flags}")
        out, err = capsys.readouterr()
        return status, out.removeprefix("a,b,distance\n").splitlines(), err

    return run


@pytest.mark.parametrize(
    "title",
    ["sample_id", "SampleID", "SAMPLEID", "#SampleID", "Sample.Id", "Geneid", "id", "ID_sample"],
)
@pytest.mark.parametrize("ids", [("10317.000001", "10532.000010"), ("5120", "088")], ids=str)
def test_ids_are_names_in_any_spelling_and_come_out_as_typed(pdist, title, ids):
    content = f"{title}\tS1\tS2\n{ids[0]}\t1\t2\n{ids[1]}\t4\t6\n"
    assert pdist(content, "--exact-names") == (0, [f"{ids[0]},{ids[1]},7.0"], "")


def test_decimal_ids_stay_text_in_a_spreadsheet(pdist):
    content = "sample_id,x\n10317.000001,0\n10532.000001,0\n"
    assert pdist(content) == (0, ["'10317.000001,'10532.000001,0.0"], "")


@pytest.mark.parametrize(
    ("content", "column", "flags", "lines"),
    [
        ("subject,sex,x\n1,M,0\n2,F,0\n3,M,0\n", "subject", "", "M,F,0.0 M,M,0.0 F,M,0.0"),
        ("matricule,sex,x\n17,M,0\n17,F,1\n", "matricule", "", "M,F,1.0"),
        ("tube,sex,x\n17.01,M,0\n17.02,F,1\n", "tube", "", "M,F,1.0"),
        ("x,y,class\n1,2,1\n4,6,3\n", "class", "", "7.0"),
        ("x,Plot No.,y\n1,8,2\n4,3,6\n", "Plot No.", "", "7.0"),
        ("name,hhid,x\na,8,0\nb,3,1\nc,5,3\n", "hhid", "", "a,b,1.0 a,c,3.0 b,c,2.0"),
        ("name,x,room\na,1,011\nb,4,120\n", "room", "", "a,b,3.0"),
        ("name,x,y,Total\na,1,2,3\nb,4,6,10\n", "Total", "", "a,b,7.0"),
        (FEATURE_COUNTS, "Length", "", "g1,g2,7.0"),
        (
            "label\tGroup\tnumOtus\tOtu1\tOtu2\n0.03\tpond\t2\t1\t3\n0.03\tlake\t2\t3\t1\n",
            "numOtus",
            "--ignore label --metric braycurtis",
            "pond,lake,0.5",
        ),
    ],
    ids=lambda value: value[:12],
)
def test_an_ambiguous_column_stops_and_is_named_with_its_flag(pdist, content, column, flags, lines):
    status, out, err = pdist(content)
    assert (status, out, err.count("\n")) == (1, [], 1)
    assert f"({column!r})" in err
    assert "--ignore" in err
    assert pdist(content, f"{flags} --ignore '{column}'")[:2] == (0, lines.split())
    assert pdist(content, f"{flags} --keep '{column}'")[0] == 0


def test_a_column_that_counts_the_rows_is_ambiguous_wherever_it_stands(pdist):
    rows = "".join(f"r{i},{i * i % 7},{i}\n" for i in range(1, 10))
    assert "column 3 ('k') may hold labels" in pdist("name,x,k\n" + rows)[2]


def test_measurements_with_names_like_those_of_labels_are_features(pdist):
    content = (
        "name,length,malic acid,lipid,ID2,mean radius,Sample 1\na,1,1,1,1,1,1\nb,2,2,2,2,2,2\n"
    )
    assert pdist(content) == (0, ["a,b,6.0"], "")


@pytest.mark.parametrize("separator", "\t ,;")
@pytest.mark.parametrize("header", ["sp1 sp2", "sp1 sp2 "], ids=["short", "padded"])
def test_the_numbered_rows_of_r_need_no_flag(pdist, header, separator):
    assert pdist(f"{header}\n1 17 5\n2 2 7\n".replace(" ", separator)) == (0, ["1,2,17.0"], "")


def test_the_header_of_r_may_stand_apart_from_its_numbered_rows(pdist):
    assert pdist("sp1\tsp2\n# counts\n\n1\t17\t5\n2\t2\t7\n") == (0, ["1,2,17.0"], "")


@pytest.mark.parametrize("header", ["", "name,x,y\n"])
@pytest.mark.parametrize("place", [0, 1])
def test_a_row_whose_name_starts_as_a_comment_does_is_a_row(pdist, header, place):
    rows = ["bikes,4,6\n"]
    rows.insert(place, "# of cars,1,2\n")
    pair = ["# of cars,bikes", "bikes,# of cars"][place]
    assert pdist(header + "".join(rows), "--exact-names") == (0, [f"{pair},7.0"], "")


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1,2\n# 9,9\n4,6\n",
        "x,y\n1,2\n,\n4,6\n",
        "x\n1\n\n8\n",
        "\n\nn,5\nx,y,z\n1,2,0\n4,6,0\n",
    ],
)
def test_a_line_that_may_have_been_a_row_is_left_out_with_a_note(pdist, content):
    assert pdist(content) == (0, ["7.0"], "hotloop: t.txt: line 3 is not a row, and is left out\n")


@pytest.mark.parametrize("samples", [("pond", "lake"), ("10317.01", "10317.10")], ids=str)
def test_transpose_measures_between_the_columns_of_a_count_table(pdist, samples):
    status, lines, err = pdist(COUNTS.format(*samples), "--transpose --exact-names")
    assert (status, lines) == (0, [f"{samples[0]},{samples[1]},4.0"])
    assert "('taxonomy') holds labels, and is left out" in err


@pytest.mark.parametrize("row", ["Total", "__no_feature", "N_unmapped", "group"])
def test_under_transpose_a_row_of_bookkeeping_is_no_feature(pdist, row):
    content = f"gene,a,b\ng1,1,4\n{row},3,10\ng2,2,6\n"
    status, _, err = pdist(content, "--transpose")
    assert (status, f"line 3 ({row!r})" in err, f"--ignore {row}" in err) == (1, True, True)
    assert pdist(content, f"--transpose --ignore {row}") == (0, ["a,b,7.0"], "")
    assert pdist(content, f"--transpose --keep {row}") == (0, ["a,b,14.0"], "")


def test_under_transpose_a_columns_number_drops_no_row_of_that_name(pdist):
    content = "#OTU ID,a,b,c\n4,1,4,0\n7,2,6,0\n"
    assert pdist(content, "--transpose --ignore 4") == (0, ["a,b,7.0"], "")


def test_gzip_goes_in_and_tabs_come_out(pdist):
    Path("t.csv.gz").write_bytes(gzip.compress('name,x\n"Zoë, 1",0\n=b,3\n'.encode()))
    assert hotloop("cdist t.csv.gz -o out.tsv --exact-names") == 0
    assert Path("out.tsv").read_text("utf-8") == "\tZoë, 1\t=b\nZoë, 1\t0.0\t3.0\n=b\t3.0\t0.0\n"
    assert hotloop("knn t.csv.gz t.csv.gz -k 1 -o out.tsv") == 0
    lines = Path("out.tsv").read_text("utf-8-sig").splitlines()
    assert lines[::2] == ["query\trank\tneighbour\tdistance", "'=b\t1\t'=b\t0.0"]


def test_a_terminal_is_told_the_rows_features_and_labels(pdist):
    Path("t.csv").write_text("Id,x,Species\n1,5,oak\n2,7,elm\n")
    assert on_a_terminal("pdist t.csv -o out.csv") == (
        0,
        "hotloop: t.csv: 2 rows of 1 feature, "
        "and labels in column 1 ('Id'), column 3 ('Species')\r\n",
    )


@pytest.mark.parametrize(
    ("written", "names"),
    [(["'SEPT2", "'007", "'=A1"], ["SEPT2", "007", "=A1"]), (["site", "id", "Total"],) * 2],
)
def test_a_stored_matrix_opens_whole_whatever_its_names(pdist, written, names):
    a, b, c = written
    content = f",{a},{b},{c}\n{a},0.0,3.0,7.0\n{b},3.0,0.0,4.0\n{c},7.0,4.0,0.0\n"
    a, b, c = names
    assert pdist(content, "--exact-names") == (
        0,
        [f"{a},{b},9.0", f"{a},{c},15.0", f"{b},{c},12.0"],
        "",
    )
