"""What a message in a task's thread means, going by its English wording and by question marks.

A wrong guess is put right with one tap. Where both readings are likely, the one that changes nothing wins.
"""

import re
from typing import Literal

Intent = Literal["assent", "question", "instruction", "unclear"]
"""An `unclear` message is taken as an instruction, though it may have been meant as a question."""

LONGEST_ASSENT = 200
_GLAD = "👍👌✅✔🚀🚢🎉🙏🙌👏💯🙂😊❤🔥"
_GLAD_NAMES = (
    r"\+1|thumbsup(?:_all)?|ok_hand|white_check_mark|heavy_check_mark|rocket|ship(?:it)?|tada"
    r"|pray|raised_hands|clap|100|slightly_smiling_face|smile|blush|heart|fire|lgtm|approved?"
)
_ASSENT = re.compile(
    r"(?:(?:lgtm|sgtm|wfm|\+1|y|yes|yep|yup|yeah|sure|ok|okay|k|alright|all right|agreed?|correct|exactly"
    r"|(?:(?:this|that|it|all|the plan|plan|everything) )?(?:looks?|sounds?|seems?|is) "
    r"(?:all |very |really )?(?:good|great|fine|right|ok|okay|perfect|reasonable)(?: to me)?"
    r"|(?:that |this )?(?:works for me|makes sense)|(?:that'?s|it'?s) (?:good|great|fine|perfect|it)"
    r"|(?:all |very )?good(?: to go| job| work| plan)?|(?:great|nice)(?: job| work| one| plan)?"
    r"|fine(?: by me| with me)?|perfect|awesome|excellent|cool|love it|well done"
    r"|got it|understood|no objections?"
    r"|(?:you can |let'?s )?(?:go(?: ahead| for it| on)?|proceed|continue|carry on|start|do (?:it|this|that))"
    r"(?: with (?:it|this|that|the plan))?"
    r"|(?:ship|land|merge|build|run|send) (?:it|this)|make it so|(?:i )?approved?(?: it| this| the plan)?"
    r"|(?:many )?thanks(?: a lot)?|thank you(?: very much| so much)?|thx|ty|cheers"
    r"|please|pls|and|then|now|so|codabot) )+"
)
_FILLER = (
    r"(?:(?:also|and|but|so|ok|okay|no|yes|hm+|wait|now|then|just|please|pls|actually|btw|hey|hi|ask)\W+)*"
)
_CHANGES = (
    "add|adjust|allow|avoid|bump|call|change|clean|convert|cover|create|delete|disable|do not|document|don'?t"
    "|drop|enable|ensure|extract|fix|handle|implement|include|inline|keep|leave|let'?s|make|mention|move|put"
    "|raise|rebase|redo|refactor|remove|rename|replace|restore|return|revert|revise|rewrite|set|simplify|skip"
    "|split|stop|switch|try|undo|update|use|wrap|write"
)
_AUXILIARY = r"(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should|wo)(?:n'?t)?"
_IMPERATIVE = re.compile(rf"{_FILLER}(?:{_CHANGES})\b(?! (?:you|we|they|understand|get|see)\b)")
_REQUEST = re.compile(rf"{_FILLER}(?:can|could|would|will) (?:you|u) {_FILLER}(?:{_CHANGES})\b")
_QUESTION = re.compile(
    rf"{_FILLER}(?:why\b|how\b|what\b(?! (?:i|we)\b)|(?:when|where|which|who)(?:'s| {_AUXILIARY})\b"
    rf"|(?:is|are|was|were|does|did|will|would|should|can|could)(?:n'?t)? "
    r"(?:you|we|i|it|this|that|there|the)\b"
    r"|(?:do|have)(?:n'?t)? (?:you|we|i|they)\b"
    r"|(?:explain|describe|clarify|summari[sz]e)\b(?!.* in (?:the|a) )"
    r"|(?:tell|show|walk|remind|help) me\b|(?:i )?(?:wonder|don'?t (?:understand|get|see))\b"
    r"|(?:i'?m |i am )?(?:curious|wondering)\b|(?:quick )?question\b)"
)
_ASKS = re.compile(r"[?？؟][\s!?)\"'”*_~]*\Z|¿")


def of(text: str) -> Intent:
    own = _own_words(text)
    if len(text) <= LONGEST_ASSENT and own == text.lower().replace("’", "'") and _is_assent(own):
        return "assent"
    pieces = re.findall(r".+?(?:[.!?;]+[*_~]*(?=\s|\Z)|[？؟]|$)", own, re.MULTILINE)
    sentences = [piece.strip(" \t*_~•-") for piece in pieces]
    requests = [one for one in sentences if _REQUEST.match(one)]
    questions = [one for one in sentences if _ASKS.search(one) or _QUESTION.match(one)]
    orders = [one for one in sentences if _IMPERATIVE.match(one) and one not in questions]
    if questions and not (orders or requests):
        return "question"
    return "instruction" if orders and not questions else "unclear"


def _own_words(text: str) -> str:
    """Without quotes, code and addresses, whose question marks ask nothing."""
    text = re.sub(r"```.*?```|`[^`\n]*`|https?://\S*[^\s?.!]", "x", text[:4000], flags=re.DOTALL)
    return re.sub(r"^>.*\n?", "", text, flags=re.MULTILINE).lower().replace("’", "'")


def _is_assent(text: str) -> bool:
    text = re.sub(rf":(?:{_GLAD_NAMES}):|[{_GLAD}]|:\)", " yes ", text)
    text = re.sub(r":skin-tone-\d:|[\U0001f3fb-\U0001f3ff\ufe0f]|[.,;:!…*_~—–-]", " ", text)
    return _ASSENT.fullmatch(" ".join(text.split()[:40]) + " ") is not None and len(text.split()) <= 16
