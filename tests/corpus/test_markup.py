"""TMX, and the test sets of WMT in SGML and XML."""

import gzip

import pytest

import tfseq

TMX = """<?xml version="1.0" encoding="{encoding}"?>
<!DOCTYPE tmx SYSTEM "tmx14.dtd" [<!ENTITY firm "Müller">]>
<tmx version="1.4"><header srclang="de"><note>No text</note></header><body>
<tu><prop type="x">No text</prop>
  <tuv xml:lang="DE-de"><seg>&firm; &amp;amp; <bpt i="1">&lt;b&gt;</bpt>S&#246;hne<ept i="1">&lt;/b&gt;</ept></seg></tuv>
  <tuv xml:lang="en"><note>No text</note><seg><hi>A</hi>&nbsp;<![CDATA[<firm>]]></seg></tuv>
</tu>
<tu><tuv lang="en"><seg/></tuv><tuv xml:lang="fr"><seg>x</seg></tuv><tuv xml:lang="de"><seg>Ja</seg></tuv></tu>
</body></tmx>
"""  # noqa: E501
XML = """<?xml version='1.0' encoding='utf-8'?>
<dataset id="wmttest"><collection id="general">
<doc id="a" origlang="de">
  <src lang="de"><p><seg id="1">Eins &amp; zwei</seg></p><p><seg id="2">Drei</seg></p></src>
  <hyp system="x" lang="en"><p><seg id="1">No text</seg></p></hyp>
  <ref lang="en" translator="A"><p><seg id="2">Three</seg><seg id="1">One &amp; two</seg></p></ref>
  <ref lang="en" translator="B"><p><seg id="1">1 + 2</seg><seg id="2">3</seg></p></ref>
</doc>
<doc id="b" testsuite="x"><src lang="de"><p><seg id="1">No text</seg></p></src></doc>
</collection></dataset>
"""
SGML = """<srcset setid="news" srclang="any">
<DOC docid="{doc}" genre="news">
<p>
<seg id="1"> R&D; a < b &amp;lt; &quot;&#228;&quot; &copy </seg>
<SEG id=2>Two
lines</SEG><seg id="3"></seg>
</p>
</DOC>
</srcset>
"""
OF_SGML = ['R&D; a < b &lt; "ä" &copy', "Two lines", ""]


@pytest.fixture
def read(tmp_path, small_model):
    def values(files, **corpus):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        paths = [str(tmp_path / name) for name in files]
        corpus |= (
            {"files": dict(zip(("source", "target"), paths, strict=True))}
            if paths[1:]
            else {"path": paths}
        )
        text = {"tokenizer": {"type": "sentencepiece", "model": small_model}}
        config = {"features": {"source": text, "target": text}, "data": {"eval": corpus}}
        input_fn = tfseq.make_input_fn(config, "eval")
        return list(zip(*map(input_fn.values, ("source", "target")), strict=True)), input_fn

    return values


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_tmx(read, encoding, monkeypatch):
    monkeypatch.setattr("tfseq.support.compression.PIECE_BYTES", 64)
    content = gzip.compress(TMX.format(encoding=encoding).replace("\n", "\r\n").encode(encoding))
    found, input_fn = read({"a.tmx.gz": content}, columns={"source": "de", "target": "EN"})
    assert found == [("Müller &amp; Söhne", "A\xa0<firm>"), ("Ja", "")]
    assert [input_fn.locate(index).line for index in (0, 1)] == [4, 8]


def test_wmt_s_xml(read):
    assert read({"a.xml": XML})[0] == [("Eins & zwei", "One & two"), ("Drei", "Three")]
    found, _ = read({"a.xml": XML}, columns={"source": "ref.B", "target": "de"})
    assert found == [("1 + 2", "Eins & zwei"), ("3", "Drei")]


def test_sgml_beside_sgml_or_plain_lines(read):
    first = "\ufeff" + SGML.format(doc="a").replace("\n", "\r\n")
    assert read({"a.sgm": first, "b.SGM": SGML.format(doc="a")})[0] == [(x, x) for x in OF_SGML]
    assert read({"a.sgm": first, "b": "1\n2\n3\n"})[0] == list(zip(OF_SGML, "123", strict=True))


UTF8 = TMX.format(encoding="utf-8")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.tmx": UTF8.replace('"Müller"', 'SYSTEM "b.txt"')},
            "a.tmx:2: the entity firm stands for a file",
        ),
        ({"a.tmx": UTF8.replace("Müller", "&a;&a;")}, "a.tmx:2: .* or for other entities"),
        ({"a.tmx": UTF8.replace("&nbsp;", "&nsbp;")}, "a.tmx:6: .*&nsbp; is not declared"),
        ({"a.tmx": UTF8[:-20]}, "not valid XML .* cut short"),
        ({"a.tmx": UTF8.replace('tuv lang="en"', 'tuv lang="it"')}, "a.tmx:8: .*no key 'en'"),
        ({"a.tmx": UTF8.replace('"fr"', '"de"')}, r"a.tmx:8: .*\['x', 'Ja'\]"),
        ({"a.tmx": XML}, "begins with <dataset>, but TMX"),
        (
            {"a.xml": XML.replace("<ref", "<hyp").replace("</ref", "</hyp")},
            "a.xml:4: .*no key 'en'",
        ),
        (
            {"a.sgm": SGML.format(doc="a"), "b.sgm": SGML.format(doc="b")},
            "b.sgm:4 has segment 1 of the document 'b'",
        ),
        ({"a.sgm": SGML.replace("</SEG>", ""), "b": "1\n"}, "a.sgm:5: .*lacks its partner"),
        ({"a.sgm": SGML.partition("<SEG")[0], "b": "1\n"}, "ends inside its set"),
        ({"a.sgm": '<!ENTITY a SYSTEM "b.txt">\n' + SGML, "b": "1\n"}, "declares an entity"),
        ({"a.xml": XML, "b": "1\n"}, "Give it as `path`"),
    ],
)
def test_a_bad_file_is_refused(read, files, message):
    columns = {"columns": {"source": "de", "target": "en"}} if len(files) == 1 else {}
    with pytest.raises(tfseq.DataError, match=message):
        read(files, **columns)
