"""Writes api.md from the docstrings: `python -P docs/make_api.py`."""

import dataclasses
import inspect
import re
import textwrap
from functools import cache
from pathlib import Path

import fastreg as fr

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

Every public name, from its docstring. Arguments that many share are described under
[`ols`](#ols) and in [Inputs](inputs.md). Every estimator has scikit-learn's `fit`, `predict`,
`score`, `get_params` and `set_params`, keeps its function's result as `result_`, and can be
[saved](saving.md).
"""
BUILT_BY_USERS = ("Folds", "basis.")
ESTIMATOR_METHODS = {"fit", "predict", "score", "save"}


def section_of(value):
    if inspect.isfunction(inspect.unwrap(value)):
        return "Functions"
    if issubclass(value, Exception):
        return "Warnings and errors"
    return "Estimators" if hasattr(value, "get_params") else "Results and other classes"


def call(name, value):
    """The signature, without its annotations."""
    signature = inspect.signature(value)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return name + str(signature.replace(parameters=bare, return_annotation=signature.empty))


def markdown(docstring):
    """Turns NumPy's lists of parameters or attributes into Markdown ones."""
    prose, *lists = re.split(r"\n\n\w+\n-{3,}\n", docstring)
    parts = [prose]
    for text in lists:
        items = []
        for entry in re.split(r"\n(?=\S)", text):
            head, _, body = entry.partition("\n")
            names, _, kind = head.partition(" : ")
            meaning = ". ".join(filter(None, [kind, " ".join(body.split())]))
            items.append(f"- `{names.strip()}`" + f": {meaning}" * bool(meaning))
        parts.append("\n".join(items))
    return "\n\n".join(parts)


@cache
def words_of_the_manual():
    """Members that neither the manual nor a docstring names in code are fastreg's own business."""
    texts = [page.read_text("utf-8") for page in PAGE.parent.glob("*.md") if page != PAGE]
    texts += [getattr(fr, name).__doc__ or "" for name in fr.__all__]
    code = re.findall(r"```.*?```|`.*?`", "\n".join(texts), re.S)
    return set(re.findall(r"\b[a-z]\w*", re.sub(r"#.*", "", "\n".join(code))))


def members(kind):
    """A line of the plain attributes, then an item for each that is documented or takes a call."""
    plain = list(getattr(kind, "__dataclass_fields__", ()))
    items, seen = [], set(ESTIMATOR_METHODS) if hasattr(kind, "get_params") else set()
    for owner in kind.__mro__:
        for name, value in vars(owner).items() if owner.__module__.startswith("fastreg") else ():
            if name in seen or name in plain or name not in words_of_the_manual():
                continue
            seen.add(name)
            is_method = inspect.isfunction(value) or isinstance(value, classmethod)
            if not (is_method or hasattr(value, "__get__")):
                continue
            summary = " ".join((value.__doc__ or "").split("\n\n")[0].split())
            if name == "save" or not (summary or is_method):
                plain.append(name + "(path)" * is_method)
                continue
            label = call(name, getattr(kind, name)) if is_method else name
            items.append(f"- `{label}`" + f": {summary}" * bool(summary))
    listed = ", ".join(f"`{name}`" for name in plain if name.split("(")[0] in words_of_the_manual())
    return [textwrap.fill(f"Has {listed}.", 100) * bool(listed), "\n".join(items)]


def entry(name, value):
    parts = [f"### `{name}`"]
    is_class = inspect.isclass(value)
    is_result = is_class and dataclasses.is_dataclass(value) and not name.startswith(BUILT_BY_USERS)
    if not (is_result or (is_class and issubclass(value, Exception))):
        lines = textwrap.fill(call(name, value), 100, subsequent_indent="    ")
        parts.append(f"```text\n{lines}\n```")
    assert value.__doc__, f"{name} has no docstring"
    parts.append(markdown(inspect.cleandoc(value.__doc__)))
    return "\n\n".join(filter(None, parts + (members(value) if is_class else [])))


def page():
    sections = {name: [] for name in ("Functions", "Estimators", "Results and other classes")}
    for name in fr.__all__:
        if callable(value := getattr(fr, name)):
            sections.setdefault(section_of(value), []).append((name, value))
    for title, prefix in (("Bases", "basis"), ("Plots", "plot")):
        module = getattr(fr, prefix)
        sections[title] = [(f"{prefix}.{name}", getattr(module, name)) for name in module.__all__]
    index, body = ["| Kind | Names |", "|---|---|"], []
    for title, named in sections.items():
        links = (f"[`{name}`](#{name.replace('.', '').lower()})" for name, _ in named)
        index.append(f"| {title} | {', '.join(links)} |")
        body += [f"## {title}", *(entry(name, value) for name, value in named)]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
