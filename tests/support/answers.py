"""Valid answers for each step, with any field replaceable."""

from codabot.demo.model_server import Answer


def plan(**fields):
    return Answer(
        {
            "title": "Make add() add",
            "goal": "add() subtracts. Make it return the sum.",
            "steps": ["Change the operator in calc.py."],
            "files": [{"path": "calc.py", "change": "return a + b"}],
            "risks": ["A caller may rely on the bug."],
            "verification": ["Run the check."],
            "notes_used": [],
        }
        | fields
    )


def work(**fields):
    done = {
        "outcome": "done",
        "summary": "Changed the operator.",
        "commit_message": "Make add() return the sum",
    }
    return Answer(done | fields)


def finding(severity, title, **fields):
    return {"severity": severity, "title": title, "location": "calc.py:2", "detail": "Look here."} | fields


def review(*findings):
    return Answer({"summary": "I read it.", "findings": list(findings)})


def note(**fields):
    return Answer(
        {
            "action": "add",
            "reason": "The cause was not obvious.",
            "existing": "",
            "title": "Sign errors hide in arithmetic helpers",
            "category": "logic-errors",
            "tags": ["arithmetic"],
            "problem": "add() gave the difference.",
            "cause": "A minus sign.",
            "fix": "Use a plus sign.",
            "prevention": "Test with unequal operands.",
            "files": ["calc.py"],
        }
        | fields
    )


def brainstorm(**fields):
    idea = {
        "title": "Ways to add",
        "text": "## Options\n\n1. Plus\n2. sum()",
        "tags": [],
        "request": "Use plus",
    }
    return Answer(idea | fields)


def reply(**fields):
    return Answer({"text": "It subtracts.", "sources": ["calc.py:2"]} | fields)
