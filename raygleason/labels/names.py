"""What a column's whole name can mean."""

import re
import unicodedata
from functools import lru_cache

ID_ROLES = frozenset({"slide", "patient"})
GRADE_ROLES = frozenset({"gleason", "primary", "secondary", "isup"})
PLAIN, OF_A_BIOPSY, VAGUE = 1, 2, 3  # The ranks of a grade's names; those of a core's own grade come first.

ID_WORD = "(id|identifier|no|nr|num|number|code|barcode|uuid|pseudonym)"
_ID = f"( ?{ID_WORD})*"
_WHOSE = "((bcr|anon|anonymi[sz]ed|pseudo|study|unique) )?"
_HOSPITAL = "((study|data|hospital|referring|recruiting|enrolling|collection|tissue source) )?"


def _grade(name: str) -> list[str]:
    return [
        f"(slide|core) ({name})|({name}) (per )?(slide|core)",
        name,
        f"(biopsy|bx) ({name})|({name}) (at )?(biopsy|bx)",
    ]


def _pattern(ordinal: str, digit: int) -> list[str]:
    word = "(gleason|gs|gp|pattern|grade|score)"
    return _grade(f"({word} ?)*({ordinal})( {word})*|(gleason|(gleason )?(pattern|grade)|gp|gs) {digit}")


# The names of each role, the surest first. A name's place in its list is its rank.
NAMES = {
    "patient": [
        f"{_WHOSE}(patient|pat|pt|subject|participant|person|donor|pid)( study)?{_ID}|id patient",
        "mrn|pseudonym|(nhs|hospital|medical record) (no|number)",
        "patient name",
        f"(case|submitter|case submitter){_ID}|(study|research|trial) (id|no|number)",
        "record id",
    ],
    "slide": [
        f"(he |h e |whole )?((slide|image|img|wsi|file|scan|svs) ?)+( ?(name|path))?{_ID}",
        f"{_WHOSE}(sample|specimen|biopsy|(tma )?(core|spot)|accession)( name)?{_ID}",
        "id|name|barcode|path",
    ],
    "site": [
        f"{_HOSPITAL}(cent(er|re)|hospital|institution|clinic|(nhs )?trust)( (name|id|code))?|data provider",
        f"{_HOSPITAL}site( name)?{_ID}",
        "(redcap )?data access group",
    ],
    "gleason": [
        *_grade(
            "((total|combined) )?(gleason|gs)( ?(score|sum|grade|grading|pattern|total|label)s?)*( primary secondary)?"
        ),
        "grade|score|label|diagnosis|histology|finding|result",
    ],
    "primary": _pattern("primary|prim|first|1 st|major|dominant", 1),
    "secondary": _pattern("secondary|sec|second|2 nd|minor", 2),
    "isup": _grade(
        "(who )?(isup( who)?( 20[0-9]{2})?( ?(grade|group|gg|score))*|ggg?"
        "|(gleason |prognostic )?grade ?group( isup)?|gleason group)( 20[0-9]{2})?( [01] 5)?"
    ),
    "diagnosis": ["((slide|core) )?(diagnosis|histology|finding)|(slide|core) result"],
    "mpp": [
        "((slide|scan|scanner|base|level 0|openslide|aperio) )?mpp( x)?( um( px)?)?|pixel size( um)?"
        "|(resolution )?(um|microns?|micromet(er|re)s?) (per )?(px|pixel)"
    ],
    "fold": [f"((cv|cross validation|k|test|val) ?)?fold( idx| index)?{_ID}|(cv )?split"],
    "split": ["(data ?)?(split|set|subset|partition)|train(ing)? (val(idation)? |or )?test( split| set)?|fold"],
}


def words_of(name: str) -> str:
    """The name in lower case, without punctuation or the prefixes of GDC's tables."""
    name = re.sub(r"^cases\.|^diagnoses\.(?=.*gleason)|^#", "", name[:120])
    name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID)", " ", name).replace("%", " percent ").replace("#", " no ")
    plain = unicodedata.normalize("NFKC", name).casefold().replace("μ", "u")
    return " ".join(re.findall(r"[^\W\d_]+|\d+|[<>≤≥?]", plain))


@lru_cache(4096)
def meanings(name: str) -> dict[str, int]:
    """The best rank of this name for each role that it fits."""
    words = words_of(name)
    ranked = [(role, rank, each) for role, names in NAMES.items() for rank, each in enumerate(names)]
    return {role: rank for role, rank, each in reversed(ranked) if re.fullmatch(each, words)}
