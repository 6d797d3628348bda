"""The English that questions are read by: patterns over lower-case words, with politeness and times taken out.

`LABEL` and `PLACE` stand where the question has a name that the memory knows.
"""

import re
from functools import cache
from typing import get_args

from activemem_schemas.answers import SpaceIntent
from activemem_schemas.kinds.anchors import EpisodeType
from activemem_schemas.lengths import UNITS

_NEVER_IN_A_NAME = """
    a about above after again ago all already also always am an and another any anybody anyone anything anywhere are
    around as at be because been before behind being below beneath beside between both but by can could did do does
    doing down during each either else ever every everybody everyone everything except first for from get go going gone
    got had has have he her here him his how i if in inside into is it its last lately later like many may me might
    mine most much must my near nearby neither never next no nobody none nor not nothing now of off often on once only
    onto or other our out outside over recently she should since so some somebody someone something somewhere still than
    that the their them then there these they this those through till to too twice under until up us usually normally
    very was we were what when where whether which while who whom whose why will with within without would yet you your
    thing things stuff object objects item items earlier previously originally soon today tonight tomorrow yesterday
    morning afternoon evening night monday tuesday wednesday thursday friday saturday sunday week month year hour hours
    minutes days time times moved move removed taken put placed seen happened changed missing appeared returned
    history episodes events activity timeline changes moves movements updates more help suddenly probably possibly maybe
    finally quickly accidentally hidden parked upstairs downstairs nearest closest nearer closer visible
    including untaught
"""
_WORD = rf"(?!(?:{'|'.join(_NEVER_IN_A_NAME.split())})(?: |$))[^ A-Z]+"
_THE = r"(?:(?:the|my|our|your|his|her|their|an?|that|this|those|these) )?"
_NAME = rf"(?:{_WORD} ){{0,3}}(?:LABEL|{_WORD})"
_ANY_NAME = r"[^ A-Z]+(?: [^ A-Z]+){0,2}?"
_NUMBER = r"[-+]?\d{1,6}(?:\.\d+)?"
_PARTS = {
    "<label>": rf"{_THE}(?P<label>{_NAME})",
    "<sought>": rf"(?:any |some |{_THE})(?P<label>{_NAME}(?: (?:of|with)(?: an?)? {_NAME})?)",
    "<kind>": rf"(?:(?:all |any )?(?:of )?{_THE}(?P<kind>{_NAME}(?: of {_NAME})?))",
    "<camera>": rf"(?:(?:the |my )?(?:camera(?: (?P<camera>{_ANY_NAME}))??|(?P<named>{_ANY_NAME}) camera))",
    "<origin>": rf"(?:(?:me|you|us|here|<camera>"
    rf"|(?:the )?(?:point |position )?(?P<point>{_NUMBER} {_NUMBER} {_NUMBER})(?: m)?|<label>)<world>)",
    "<world>": rf"(?: in (?:the )?world (?P<world>{_ANY_NAME}))?",
    "<length>": rf"(?P<length>(?:half an?|an?|(?:[\d.]+|[a-z]+(?:ty [a-z]+)?)(?: and a half)?) ?(?:{UNITS}))",
    "<within>": r"(?:within|less than|closer than|up to|in) (?:a radius of |an? )??<length>(?: radius| away)?",
    "<near>": r"(?:near(?:by)?(?: to)?|close (?:to|by)|around|<within> (?:of|from|to|around))",
    "<in_view>": r"(?:(?:in (?:the )?(?:field of )?(?:view|sight)|visible)(?: (?:of|to|from) <camera>)?)",
    "<untaught>": r"(?P<untaught> (?:including|with) (?:the )?untaught(?: things| objects| ones)?)?",
    "<nearest>": r"(?:(?:the )?(?:nearest|closest|nearer|closer))",
    "<place>": rf"{_THE}(?P<place>(?!world )(?:{_WORD} ){{0,2}}(?:PLACE|{_WORD}))",
    "<on>": r"(?P<on>on top of|on|in|at)",
    "<via>": r"(?P<via>on top of|on to|onto|on|into|in|at|around|away from|from|off of|off|out of|to)",
    "<is>": r"(?:is|are|was|were)",
    "<aux>": r"(?:is|are|was|were|has|have|had|did|does|do|got)",
    "<we>": r"(?:i|we|you)",
    "<someone>": r"(?:i|we|someone|somebody|anyone|anybody)",
    "<lying>": r"(?:lying|sitting|standing|located|placed|kept|hiding|stored|left|put|seen|spotted|found"
    r"|hidden|parked|situated)",
    "<put>": r"(?:put|leave|left|see|seen|saw|spot|spotted|place|placed|set|lay|drop|dropped|have|had|lose|lost)",
    "<things>": r"(?:(?:all |any )?(?:of )?(?:the |my |our )?(?:objects?|things?|items?|stuff|belongings))",
    "<anything>": r"(?:anything|something|everything|<things>)",
    "<what>": r"(?:what(?: all| else)?|(?:(?:what|which)(?: of)?|how many) <things>)",
    "<show>": r"(?:show|list|give|display)(?: me)?",
    "<log>": r"(?:(?:all |any |a )?(?:the )?(?:recent |latest |full )?"
    r"(?P<verb>history|episodes|events|activity|timeline"
    r"|changes?|moves|movements?|removals|news|updates|summary))",
    "<usually>": r"(?:usually|normally|typically|generally)",
    "<astray>": r"(?:out of place|misplaced|in the wrong (?:place|spot)|not where (?:it|they) (?:belongs?|should be))",
    "<rest>": r"(?: (?:<via> )?<place>)?",
}
VERBS: dict[EpisodeType | None, str] = {
    "returned": r"return(?:ed)?|(?:(?:come|came|put|brought|bring) )?back|reappear(?:ed)?",
    "removed": r"removed?|removals|(?:taken?|took)(?: away)?|(?:go|gone|went) (?:missing|away)|gone|missing"
    r"|stolen|steal|disappear(?:ed)?|vanish(?:ed)?",
    "moved": r"(?:moved?|moving|shift(?:ed)?)(?: around| about)?|moves|movements?|relocated|touch(?:ed)?"
    r"|changed? (?:places?|position)",
    "appeared": r"(?:first )?appear(?:ed)?|new|arrived?|(?:show|showed|shown|turn|turned) up|add(?:ed)?|put(?: down)?"
    r"|placed|first seen?",
    None: r"happen(?:s|ed|ing)?|changed?|different|going on|went on|occurred",
}
_PARTS["<verb>"] = rf"(?:(?:been|get|got|gotten|being) )?(?:last )?(?P<verb>{'|'.join(VERBS.values())}|left|leave)"

_WORDINGS = {
    "misplaced": [
        r"(?:<what> <is>|<is>(?: there)? <anything>|anything|<show>(?: <anything>)?) <astray>(?: <on> <place>)?",
        r"<what> (?:does|do) not belong(?: here| there| <on> <place>)?",
        r"is everything (?:in (?:its|the right) place|where it (?:belongs|should be))",
        r"(?:<show> )?(?:the |all )?misplaced <things>",
    ],
    "usual": [
        r"where (?:does|do|should) <label>(?: <usually>)? (?:belong|go|live|be)(?: <usually>)?",
        r"where <is> <label> (?:<usually>(?: <lying>)?|supposed to (?:be|go))",
        r"where do <we> (?:<usually> (?:keep|put|leave|store)|keep|store) <label>",
        r"where <label>(?: <usually>)? (?:belongs?|goes|lives)",
        r"<is> <label> (?:<astray>|where it (?:belongs|should be)|in (?:the right|its(?: usual)?) place)",
    ],
    "near": [
        r"(?:(?:<what>|(?:what|which|how many) <kind>) <is>(?: there)?(?: <lying>)?) <near> <origin>",
        r"(?:<is> there |(?:where )?<is> |<show> |find )?(?:<anything>|<kind>) <near> <origin>",
        r"(?:<what>|(?:what|which|how many) <kind>) <is> (?:nearby|close by|<within>)",
        r"<what> <is>(?: <lying>)? (?P<beside>next to|beside) <origin>",
    ],
    "nearest": [
        r"(?:<what>|(?:what|which) <kind>) <is> <nearest>(?: one)?(?:(?: to)? <origin>)?",
        r"(?:(?:what|which|where) <is> |<show> |find )?<nearest> (?:<things>|<kind>)(?: (?:to|from) <origin>)?",
        r"(?:(?:what|which|where) <is> |<show> |find )?(?:<things>|<kind>) <nearest>(?: to)? <origin>",
        r"(?P<distance>how (?:far|close|near))(?: away)? <is> <kind>(?: away)?(?: (?:from|to) <origin>)?",
        r"(?P<distance>(?:(?:what <is> )?the )?distance (?:from|between)|how far apart <is>)"
        r" <kind> (?:to|and) <origin>",
    ],
    "visible": [
        r"(?:<what>|(?:what|which) <kind>) (?:can|could|should|would|does|did) <camera> (?:see|have seen)<world>",
        r"(?:<what>|(?:what|which) <kind>) <is> <in_view>",
        r"<is> (?:<anything>|<kind>) <in_view>",
        r"(?:can|could|should) <camera> see <kind>",
    ],
    "objects": [
        r"(?!.*\b(?:was|were) (?:\w+ )?(?:put|placed) )"
        r"(?:<what> (?:<is>|lies|lay|sits)|(?:<is>(?: there)? )?<anything>)"
        r"(?: there| still)?(?: <lying>)? <on> <place>",
        r"<what> (?:do|did|can) <we> (?:see|have|keep|leave) <on> <place>",
        r"<show> (?:<anything> <on> |the contents of )?<place>",
        r"(?:<things> <on> )?<place>",
        r"<is> <place> empty",
        r"<place> contents",
        r"<what> (?:do|have|can) you (?:know(?: about| of)?|seen?|remember)",
        r"(?:<show>|where <is>) (?:everything|<things>)",
        r"<what> <is> there",
        r"(?:<what> (?:is|are)|(?:is|are)(?: there)? <anything>|anything)(?: still)? (?P<verb>missing|gone)<rest>",
    ],
    "where": [
        r"(?:the |my |our )?(?P<label>LABEL)",
        r"(?=(?:the|my|our) )<label>",
        r"where(?: <is>)? <sought>(?: last)?(?: <lying>)?(?: last| at| again)?",
        r"(?:<we> (?:can not find|(?:have )?lost) )?<label> where <is> (?:it|they)",
        r"(?:see|seen|spotted) <sought>(?: anywhere)?",
        r"where (?:could|might|would) <we> have <put> <label>",
        r"(?:(?:on|in) )?(?:which|what) (?:place|room|table|desk|shelf|surface) <is> <label>(?: on| in)?",
        r"(?:what|where) <is> the last place(?: that| where)? <we> <put> <label>",
        r"where (?:do you think )?<label> <is>(?: last)?(?: <lying>)?",
        r"where (?:<aux> )?<we>(?: last)? <put>(?: down)? <sought>(?: down)?(?: last(?: time)?| again)?",
        r"where <aux> <label> (?:go|gone|get|got|end up|ended up|disappear|disappeared|been (?:last )?<lying>)(?: to)?",
        r"where <label> (?:went|has gone|ended up)",
        r"where (?:can|could|do|would|will|might) <we> find <label>",
        r"where (?:can|could|might|would) <label> be",
        r"where <label> (?:can|could|might|would) be",
        r"(?:what|how) about <label>",
        r"(?:find|locate|show|look for|search for)(?: me)? <sought>(?: <on> <place>)?",
        r"(?:(?:have|has|did|do|can) )?(?:you|anyone|anybody) (?:seen?|spot|spotted) <sought>"
        r"(?: anywhere| around| <on> <place>)?",
        r"<is> there <sought> (?:anywhere|around|somewhere)",
        r"any (?:sign|trace) of <label>",
        r"(?:i am |we are )?looking for <sought>",
        r"<we> (?:(?:can|could) not find|(?:have )?(?:lost|misplaced)|need(?: to find)?) <label>",
        r"(?:what <is> |<show> )?(?:the )?(?:last known |last |current )?(?:location|position|whereabouts) of <label>",
        r"<label> (?:location|position|<is> where)",
        r"<is> <label>(?: still)?(?: <lying>)? <on> <place>",
        r"(?:if|whether) <label> <is>(?: still)? <on> <place>",
        r"<is> there <label> <on> <place>",
        r"(?:did|have) <we> (?:leave|left) <label> <on> <place>",
        r"<is> <label>(?: still)? (?:there|here|around|gone|missing|where it was|where <we> (?:left|put) (?:it|them))",
        r"(?:when|how long ago) (?:was the last time|did|have) <we>(?: last)? (?:see|saw|seen) <label>(?: last)?",
        r"when <is> <label> (?:last seen|seen(?: last)?)",
        r"(?:how long|since when) <aux> <label> been (?:there|gone|missing|<on> <place>)",
        r"what <is>(?: <lying>)? (?:next to|beside) <label>",
    ],
    "episodes": [
        r"(?:<what>(?: <aux>)?|(?:<aux>(?: there)? |<show> )?<anything>)(?: that| <aux>)? <verb>"
        r"(?: (?:to|with) (?:everything|<things>|<label>))?<rest>",
        r"(?:<what> |when )?<aux> <someone> <verb>(?: <anything>)?<rest>",
        r"(?:when |where |how (?:often|many times|long ago|far) )?<aux> <label> <verb>(?: last)?<rest>",
        r"(?:when |how often |how many times )?<aux> <someone> <verb> <label><rest>",
        r"(?:when (?:was the last time )?|if |whether )<label>(?: <aux>)? <verb><rest>",
        r"(?:<show> |what <is> |<is> there |(?:has|have) there been )?<log>(?: (?:of|for|to|about) <label>)?<rest>",
        r"(?:<show> )?(?!(?:the )?\d)<label> <log>",
        r"(?:what|which) <log> (?:happened|<aux>(?: there)?(?: been)?(?: made)?)<rest>",
        r"when was the last time <anything>(?: <aux>)? <verb><rest>",
        r"where <aux> <label> (?:been|go)",
        r"what did <label> do",
        r"what (?:became|has become) of <label>",
        r"how <aux> (?=(?:\w+ )?PLACE)(?P<via>)<place> (?P<verb>changed?)",
        r"what <is> the (?:last|latest) (?:thing|object) (?:that|to)(?: <aux>)? <verb><rest>",
        r"where <aux> <label>(?: been)? (?P<verb>moved?) (?:to|from)",
        r"when did <we> (?P<verb>first see) <label>",
        r"when <is> <label>(?: last)? <on> <place>",
        r"<aux> <label> been <on> <place>",
        r"what did i miss",
    ],
}


def _compiled(wording: str) -> re.Pattern[str]:
    while (expanded := re.sub(r"(?<!\?P)<\w+>", lambda part: _PARTS[part[0]], wording)) != wording:
        wording = expanded
    return re.compile(wording)


@cache
def compiled_wordings() -> list[tuple[str, re.Pattern[str]]]:
    """Each intent and pattern, in the order to try them. Compiling waits for the first question, as it is slow."""
    ending = dict.fromkeys(get_args(SpaceIntent), "<untaught>")
    ending |= dict.fromkeys(("objects", "where", "episodes"), "<world>")
    return [(intent, _compiled(each + ending.get(intent, ""))) for intent in _WORDINGS for each in _WORDINGS[intent]]


POLITENESS = re.compile(
    r"^(?:(?:hey|hi|hello|ok|okay|so|and|well|oh|yo|sorry|excuse me|good (?:morning|afternoon|evening))"
    r"(?: there| robot| memory| computer| activemem)? "
    r"|(?:can|could|would|will) you |(?:can|could|may) i (?:ask|see) |(?:tell|remind) me(?: about)? |let me know "
    r"|help me(?: to)? |(?:show me|check|find out|see) (?=wh|if )|do you(?: happen to)? (?:know|remember|recall) "
    r"|(?:do you have )?any (?:idea|clue) |i (?:(?:would like|want|need) to (?:know|see)|wonder|was wondering) "
    r"|i (?:forgot|(?:do|can) not (?:know|remember)) )+"
)
FILLERS = re.compile(
    r"(?<![^ ])(?:please|pls|kindly|thanks(?: a lot)?|thank you|cheers|for me|by any chance|exactly|actually|again$"
    r"|(?<=where )(?:on earth|the (?:hell|heck)|in the world)|currently|at the moment|at present|at all"
    r"|just(?! now)|u[mh]+|erm?|hm+|really|anyways?|damn(?:ed)?|bloody|stupid"
    r"|(?:dude|mate|this time|of mine|i need (?:it|them))$)(?![^ ])"
)
UNANSWERABLE = {
    r"who|whom|whose": "the memory does not know people; ask what happened, or when",
    r"why": "the memory does not know reasons; ask what happened",
    r"not|never|no longer|nothing|except|without": "ask what is so, or what did happen",
    r"will|going to": "the memory knows only the past",
}
