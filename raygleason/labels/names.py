"""What a column's whole name can mean."""

import re
import unicodedata
from functools import lru_cache

ID_ROLES = frozenset({"slide", "patient"})
GRADE_ROLES = frozenset({"gleason", "primary", "secondary", "isup"})

ID_WORD = "(id|identifier|no|nr|num|number|code|barcode|uuid|pseudonym)"
_ID = f"( ?{ID_WORD})*"
_WHOSE = "((bcr|anon|anonymi[sz]ed|pseudo|study|unique) )?"
_GRADES = {
    "gleason": "((total|combined) )?(gleason|gs)( ?(score|sum|grade|grading|pattern|total|label)s?)*"
    "( primary secondary)?",
    "isup": "(who )?(isup( who)?( 20[0-9]{2})?( ?(grade|group|gg|score))*|ggg?"
    "|(gleason |prognostic )?grade ?group( isup)?|gleason group)( 20[0-9]{2})?( [01] 5)?",
    **{
        role: f"((gleason|gs|gp|pattern|grade|score) ?)*({ordinal})( (gleason|gs|gp|pattern|grade|score))*"
        f"|(gleason|(gleason )?(pattern|grade)|gp|gs) {digit}"
        for role, ordinal, digit in [
            ("primary", "primary|prim|first|1 st|major|dominant", 1),
            ("secondary", "secondary|sec|second|2 nd|minor", 2),
        ]
    },
}
OF_A_BIOPSY, VAGUE = 2, 3

# A role, a rank, and the names that fit. A column is used only where no column of a lower rank can be.
_RULES = [
    ("slide", 0, f"(he |h e |whole )?((slide|image|img|wsi|file|scan|svs) ?)+( ?(name|path))?{_ID}"),
    ("slide", 1, f"{_WHOSE}(sample|specimen|biopsy|(tma )?(core|spot)|accession)( name)?{_ID}"),
    ("slide", 2, "id|name|barcode|path"),
    ("patient", 0, f"{_WHOSE}(patient|pat|pt|subject|participant|person|donor|pid)( study)?{_ID}|id patient"),
    ("patient", 1, "mrn|pseudonym|(nhs|hospital|medical record) (no|number)"),
    ("patient", 2, "patient name"),
    ("patient", 3, f"(case|submitter|case submitter){_ID}|(study|research|trial) (id|no|number)"),
    ("site", 0, "(study )?(cent(er|re)|hospital|institution|clinic)( (name|id|code))?|data provider"),
    ("site", 1, f"((data|study|hospital|tissue source) )?site( name)?{_ID}"),
    ("mpp", 0, "((slide|scan|scanner|base|level 0|openslide|aperio) )?mpp( x)?( um( px)?)?|pixel size( um)?"),
    ("mpp", 0, "(resolution )?(um|microns?|micromet(er|re)s?) (per )?(px|pixel)"),
    ("fold", 0, f"((cv|cross validation|k|test|val) ?)?fold( idx| index)?{_ID}|(cv )?split"),
    ("split", 0, "(data ?)?(split|set|subset|partition)|train(ing)? (val(idation)? |or )?test( split| set)?|fold"),
    *((role, 0, f"(slide|core) ({name})|({name}) (per )?(slide|core)") for role, name in _GRADES.items()),
    *((role, 1, name) for role, name in _GRADES.items()),
    *((role, OF_A_BIOPSY, f"(biopsy|bx) ({name})|({name}) (at )?(biopsy|bx)") for role, name in _GRADES.items()),
    ("gleason", VAGUE, "grade|score|label|diagnosis|histology|finding|result"),
    ("diagnosis", 0, "((slide|core) )?(diagnosis|histology|finding)"),
]
# Columns that say how much tumour a slide has, if any.
TUMOUR = (
    "((percent|length|has) (of )?)?(cancer|tumou?r|carcinoma|malignant|malignancy)"
    "( (present|in core|involvement|extent|length|percent|mm|y n|yes no|[?]))*"
)


def words_of(name: str) -> str:
    """The name in lower case, without punctuation or the prefixes of GDC's tables."""
    name = re.sub(r"^cases\.|^diagnoses\.(?=.*gleason)|^#", "", name[:120])
    name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID)", " ", name).replace("%", " percent ").replace("#", " no ")
    plain = unicodedata.normalize("NFKC", name).casefold().replace("μ", "u")
    return " ".join(re.findall(r"[^\W\d_]+|\d+|[<>≤≥?]", plain))


@lru_cache(4096)
def meanings(name: str) -> dict[str, int]:
    """The rank of this name for each role that it fits."""
    words = words_of(name)
    return {role: rank for role, rank, names in reversed(_RULES) if re.fullmatch(names, words)}
