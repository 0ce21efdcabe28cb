"""Rebuilds Linear's GraphQL schema from the TypeScript declarations in the npm package @linear/sdk.

The package has no schema file, but Linear generates these declarations from the schema. They keep every
type, field, argument and enum value, and whether each may be null. They lose default values, so an argument
or input field that has one counts as optional here, as it is in effect. They also respell some type
names: `IDComparator` becomes `IdComparator`.
"""

import re

BUILT_IN_SCALARS = ("ID", "String", "Boolean", "Int", "Float")


def schema_text(declarations):
    """The types that can be reached from Query and Mutation, in GraphQL's schema language."""
    text = re.sub(r"/\*\*.*?\*/", "", declarations, flags=re.DOTALL)
    records = dict(re.findall(r"^type (\w+) = (?:\w+ & )*\{$(.*?)^\};", text, re.MULTILINE | re.DOTALL))
    enums = dict(re.findall(r"^declare enum (\w+) \{$(.*?)^\}", text, re.MULTILINE | re.DOTALL))
    argument_lists = {name.lower(): name for name in records if name.endswith("Args")}
    pending, written = [("Query", "type"), ("Mutation", "type")], dict.fromkeys(BUILT_IN_SCALARS, "")

    def fields(record, keyword):
        for name, declared in re.findall(r"^\s*(?!__)(\w+)\??: (.+);$", records[record], re.MULTILINE):
            kind = _graphql_type(declared)
            pending.append((kind.strip("[]!"), keyword))
            takes = argument_lists.get(f"{record}{name}Args".lower())
            arguments = f"({' '.join(fields(takes, 'input'))})" if takes else ""
            yield f"{name}{arguments}: {kind}"

    while pending:
        name, keyword = pending.pop()
        if name in written:
            continue
        if name in enums:
            values = re.findall(r'= "(\w+)"', enums[name])
            written[name] = f"enum {name} {{ {' '.join(values)} }}"
        elif name in records:
            written[name] = f"{keyword} {name} {{ {' '.join(fields(name, keyword))} }}"
        else:  # a scalar, or a union, from which nothing can then be selected
            written[name] = f"scalar {name}"
    return "\n".join(written.values())


def _graphql_type(declared):
    if nullable := re.fullmatch(r"(?:Input)?Maybe<(.+)>", declared):
        return _graphql_type(nullable[1]).removesuffix("!")
    if listed := re.fullmatch(r"Array<(.+)>", declared):
        return f"[{_graphql_type(listed[1])}]!"
    return re.fullmatch(r'(?:Scalars\[")?(\w+)(?:"\])?', declared)[1] + "!"
