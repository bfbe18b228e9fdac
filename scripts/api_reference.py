"""Generate docs/api.md from the docstrings of the public functions and classes."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import signtree

PAGE = Path(__file__).parent.parent / "docs/api.md"
INTRODUCTION = """\
# API reference

Every name here is importable from `signtree`. Paths are strings or `Path` objects, and a model is a
path or a bundled model's name. Invalid input raises `SigntreeError`. Warnings go to the `signtree`
logger. `signtree COMMAND --help` lists a command's options.

`Tree` is a tuple of `Group`s. `FloatArray` is a NumPy array of floats.\
"""
# Users get instances of these from `load`, and do not construct them.
INTERNAL_CONSTRUCTORS = {"Classifier"}
SECTION_PATTERN = re.compile(r"^(Args|Attributes|Returns|Yields|Raises):\n((?:    .*\n?)+)", re.M)


def format_signature(name, function):
    """Return the call signature with its simple default values, and the return type."""
    signature = inspect.signature(function)
    parameters = []
    for parameter in signature.parameters.values():
        if parameter.name == "self":
            continue
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        if parameter.default is parameter.empty:
            parameters.append(parameter.name)
        elif isinstance(parameter.default, str | int | float | None):
            parameters.append(f"{parameter.name}={parameter.default!r}")
        else:
            parameters.append(f"{parameter.name}=...")
    return_type = signature.return_annotation
    suffix = "" if return_type == "None" else f" → `{return_type}`"
    return f"`{name}({', '.join(parameters)})`{suffix}"


def format_section(match):
    """Return a Google-style docstring section as Markdown."""
    title, body = match.groups()
    entries = [" ".join(entry.split()) for entry in re.split(r"\n(?=    \S)", body.rstrip())]
    if title in ("Returns", "Yields"):
        return f"{title}: {' '.join(entries)}\n"
    items = [re.sub(r"^(\w+):", r"`\1`:", entry) for entry in entries]
    if title == "Raises":
        return f"Raises {' '.join(items)}\n"
    return f"{title}:\n\n" + "".join(f"- {item}\n" for item in items)


def format_docstring(docstring):
    return SECTION_PATTERN.sub(format_section, docstring or "").strip()


def format_member(title, docstring):
    body = textwrap.indent(format_docstring(docstring), "  ")
    return f"- {title}\n\n{body}".strip()


def format_function(name, function):
    docstring = format_docstring(inspect.getdoc(function))
    return f"### {name}\n\n{format_signature(name, function)}\n\n{docstring}"


def format_class(name, cls):
    (node,) = ast.parse(inspect.getsource(cls)).body
    docstring = ast.get_docstring(node) or ""
    paragraphs = [f"### {name}"]
    method_names = [child.name for child in node.body if isinstance(child, ast.FunctionDef)]
    if "__init__" in method_names and name not in INTERNAL_CONSTRUCTORS:
        paragraphs.append(format_signature(name, cls.__init__))
    paragraphs.append(format_docstring(docstring))

    bases = [base.__name__ for base in cls.__bases__ if base.__name__ in signtree.__all__]
    paragraphs += [f"It also has the attributes of `{base}`." for base in bases]
    fields = [child.target.id for child in node.body if isinstance(child, ast.AnnAssign)]
    undescribed = [field for field in fields if f"\n    {field}:" not in docstring]
    if undescribed:
        raise ValueError(f"the docstring of {name} lacks the attributes {undescribed}")

    members = []
    for member_name in (each for each in method_names if not each.startswith("_")):
        member = vars(cls)[member_name]
        is_method = inspect.isfunction(member)
        title = format_signature(member_name, member) if is_method else f"`{member_name}`"
        members.append(format_member(title, inspect.getdoc(member)))
    if members:
        paragraphs += ["Methods and properties:", *members]
    return "\n\n".join(paragraphs)


def build_page():
    public = {name: getattr(signtree, name) for name in sorted(signtree.__all__)}
    functions = [format_function(*item) for item in public.items() if inspect.isfunction(item[1])]
    classes = [format_class(*item) for item in public.items() if inspect.isclass(item[1])]
    return "\n\n".join([INTRODUCTION, "## Functions", *functions, "## Classes", *classes]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build_page(), encoding="utf-8")
