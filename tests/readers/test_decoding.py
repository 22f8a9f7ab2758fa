"""Text is read as it was written, or the run stops at the line whose bytes do not fit."""

import pytest

from tests.readers.reading import read


def log(*names):
    return "score;label;s\n" + "".join(f"0.5;1;{name}\n" for name in names)


@pytest.mark.parametrize("name", ["12,50 €", "да", "東京", "😀", "Łódź", "\ufffd"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32", "utf-32-be"])
def test_unicode_gets_no_notice(name, encoding):
    rows = read(log(name).encode(encoding), segment="s")
    assert (rows["segment"], len(rows.notices)) == ([name], 1)


@pytest.mark.parametrize("rows", [1, 2_000])
@pytest.mark.parametrize(
    "name",
    [
        *("café", "£5", "£m", "12,50 €", "Genève", "Ærø", "1\xa0234", "Málaga", "SÃO JOÃO"),
        *("«\xa0été\xa0»", "Nestlé®", "¿Él?", "20 m²", "Nº 5", "Größe", "Þórður", "Šiauliai"),
    ],
)
def test_windows_1252_is_read_with_a_notice(name, rows):
    found = read(log(*[name] * rows).encode("cp1252"), segment="s")
    assert set(found["segment"]) == {name}
    assert "is read as Windows-1252" in found.notices[0]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(("Казань", "cp1251"), ("Αθήνα", "cp1253"), ("网上购物", "gbk"), ("東京都", "cp932")),
        *(("Łódź", "cp1250"), ("Białystok", "cp1250"), ("Poznań Główny", "iso8859-2")),
        *(("חיפה", "cp1255"), ("서울", "cp949"), ("Zürich", "cp850")),
    ],
)
def test_another_encoding_stops_the_run_until_it_is_named(name, encoding):
    content = log("web", name).encode(encoding)
    with pytest.raises(ValueError, match=r"line 3: .*pass --encoding"):
        read(content, segment="s", skip=True)
    assert read(content, segment="s", encoding=encoding)["segment"] == ["web", name]


@pytest.mark.parametrize("block", [1, 2**20])
@pytest.mark.parametrize(("most", "stray"), [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_a_line_in_another_encoding_than_the_rest_is_named(most, stray, block):
    content = log("Köln", "web", "Köln").encode(most) + "0.5;1;Nîmes\n".encode(stray)
    with pytest.raises(ValueError, match=r"line 5: the bytes near '0\.5;1;N.*mes'.*--encoding"):
        read(content, segment="s", block=block)


def test_the_notice_shows_each_name_as_it_is_read():
    content = log("5 €", "5 €", "web", "Plzeň").encode("cp1250")  # which is valid Windows-1252 too
    assert "with '€', 'Plzeò'; if that is wrong, pass --encoding" in read(content).notices[0]


def test_a_first_accent_after_a_megabyte_is_not_garbled():
    content = log(*["web"] * 120_000, "Café").encode("cp1252")
    with pytest.raises(ValueError, match=r"line 120002: .*--encoding"):
        read(content, segment="s")
    assert read(content, segment="s", encoding="cp1252")["segment"][-1] == "Café"


def test_an_encoding_that_is_given_is_believed_where_the_bytes_decode():
    content = log("a³b").encode("cp1252")
    assert read(content, segment="s", encoding="cp1252")["segment"] == ["a³b"]
    with pytest.raises(ValueError, match=r"line 2: .* do not fit utf-8"):
        read(content, encoding="utf-8")


def test_utf_16_that_is_cut_within_a_letter_is_refused():
    with pytest.raises(ValueError, match="line 3: "):
        read(log("web", "app").encode("utf-16")[:-3])
