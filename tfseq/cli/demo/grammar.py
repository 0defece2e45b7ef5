"""A small German-English grammar.

German marks gender, number and case, puts the verb second or last, and splits compound verbs
around their objects. So a model cannot translate it word by word.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple


def _table(text: str) -> list[list[str]]:
    return [entry.split() for entry in text.split(",")]


# Gender, then singular and plural in each language.
_BEINGS = _table("""
    m Hund Hunde dog dogs, m Lehrer Lehrer teacher teachers, m Vogel Vögel bird birds,
    m Koch Köche cook cooks, m Mann Männer man men, m König Könige king kings,
    f Katze Katzen cat cats, f Frau Frauen woman women, f Maus Mäuse mouse mice,
    f Ärztin Ärztinnen doctor doctors, f Ziege Ziegen goat goats, n Kind Kinder child children,
    n Pferd Pferde horse horses, n Mädchen Mädchen girl girls, n Huhn Hühner chicken chickens""")
_THINGS = _table("""
    m Ball Bälle ball balls, m Brief Briefe letter letters, m Hut Hüte hat hats,
    f Blume Blumen flower flowers, f Tasche Taschen bag bags, f Lampe Lampen lamp lamps,
    n Buch Bücher book books, n Bild Bilder picture pictures, n Boot Boote boat boats""")
_PLACES = _table("""
    m Garten Gärten garden gardens, m Turm Türme tower towers, f Schule Schulen school schools,
    f Brücke Brücken bridge bridges, n Haus Häuser house houses, n Dorf Dörfer village villages""")
_ADJECTIVES = _table("""
    klein small, groß big, schön beautiful, neu new, rot red, grün green, weiß white,
    schwarz black, berühmt famous, seltsam strange""")
# Singular, plural (the infinitive too) and participle, in each language.
_VERBS = _table("""
    sieht sehen gesehen sees see seen, findet finden gefunden finds find found,
    sucht suchen gesucht seeks seek sought, malt malen gemalt paints paint painted,
    trägt tragen getragen carries carry carried, holt holen geholt fetches fetch fetched,
    vergisst vergessen vergessen forgets forget forgotten, liebt lieben geliebt loves love loved,
    versteckt verstecken versteckt hides hide hidden, zeigt zeigen gezeigt shows show shown""")
_MODALS = _table("kann können can, muss müssen must, wird werden will, soll sollen should")
_PREPOSITIONS = _table("hinter behind, neben beside, bei near")
_ADVERBS = _table("heute today, manchmal sometimes, vielleicht perhaps, leider unfortunately")
_SUBORDINATORS = _table("weil because, obwohl although, wenn if, während while")

# By case, then by gender or plural: the article, and the ending that it gives an adjective.
_DEFINITE = {
    "nominative": {"m": "der e", "f": "die e", "n": "das e", "plural": "die en"},
    "accusative": {"m": "den en", "f": "die e", "n": "das e", "plural": "die en"},
    "dative": {"m": "dem en", "f": "der en", "n": "dem en", "plural": "den en"},
}
_INDEFINITE = {
    "nominative": {"m": "ein er", "f": "eine e", "n": "ein es", "plural": "zwei e"},
    "accusative": {"m": "einen en", "f": "eine e", "n": "ein es", "plural": "zwei e"},
    "dative": {"m": "einem en", "f": "einer en", "n": "einem en", "plural": "zwei en"},
}


class Pair(NamedTuple):
    german: str
    english: str


def sentences(seed: int) -> Iterator[Pair]:
    """An endless run of pairs, no two with the same German."""
    rng, seen = random.Random(seed), set()
    while True:
        pair = _sentence(rng)
        if pair.german not in seen:
            seen.add(pair.german)
            yield pair


def _sentence(rng: random.Random) -> Pair:
    german, english = _clause(rng, subordinate=False)
    if rng.random() < 0.3:
        (joint, conjunction), clause = rng.choice(_SUBORDINATORS), _clause(rng, subordinate=True)
        german += f", {joint} {clause.german}"
        english += f" {conjunction} {clause.english}"
    return Pair(*(f"{text[0].upper()}{text[1:]}." for text in (german, english)))


def _clause(rng: random.Random, subordinate: bool) -> Pair:
    plural = rng.random() < 0.3
    subject = _noun_phrase(rng, _BEINGS, "nominative", plural)
    finite, rest, verb = _verb(rng, plural)
    thing = _noun_phrase(rng, _BEINGS + _THINGS, "accusative", rng.random() < 0.3)
    middle, english = thing.german, f"{subject.english} {verb} {thing.english}"
    if rng.random() < 0.3:
        preposition = Pair(*rng.choice(_PREPOSITIONS))
        place = _noun_phrase(rng, _PLACES, "dative", rng.random() < 0.3)
        middle = f"{preposition.german} {place.german} {middle}"
        english += f" {preposition.english} {place.english}"
    if subordinate:
        german = [subject.german, middle, rest, finite]
    elif rng.random() < 0.3:
        adverb = Pair(*rng.choice(_ADVERBS))
        german = [adverb.german, finite, subject.german, middle, rest]
        english = f"{adverb.english} {english}"
    else:
        german = [subject.german, finite, middle, rest]
    return Pair(" ".join(filter(None, german)), english)


def _verb(rng: random.Random, plural: bool) -> tuple[str, str, str]:
    """The finite German verb, the part that goes last, and the English for both."""
    sieht, sehen, gesehen, sees, see, seen = rng.choice(_VERBS)
    kann, koennen, can = rng.choice(_MODALS)
    present = (sehen, "", see) if plural else (sieht, "", sees)
    perfect = ("haben", gesehen, f"have {seen}") if plural else ("hat", gesehen, f"has {seen}")
    return rng.choice([present, perfect, (koennen if plural else kann, sehen, f"{can} {see}")])


def _noun_phrase(rng: random.Random, nouns: list[list[str]], case: str, plural: bool) -> Pair:
    gender, *forms = rng.choice(nouns)
    german, english = forms[plural::2]
    if plural and case == "dative" and not german.endswith("n"):
        german += "n"
    definite = rng.random() < 0.6
    articles = _DEFINITE if definite else _INDEFINITE
    article, ending = articles[case]["plural" if plural else gender].split()
    if rng.random() < 0.4:
        adjective = Pair(*rng.choice(_ADJECTIVES))
        german, english = f"{adjective.german}{ending} {german}", f"{adjective.english} {english}"
    return Pair(
        f"{article} {german}", f"{'the' if definite else 'two' if plural else 'a'} {english}"
    )
