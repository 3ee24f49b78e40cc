"""The pages that MkDocs does not find in docs/: the README, CONTRIBUTING.md, the options and the API's descriptions."""

import ast
import dataclasses
import functools
import inspect
import json
import pkgutil
import re
import textwrap
from pathlib import Path
from typing import Any

import typer.main
from markdown.extensions.toc import slugify
from mkdocs.structure.files import File
from pygments.formatters import HtmlFormatter

from twoviews.cli import app
from twoviews.deep.methods import NAMES, find_method

ROOT = Path(__file__).parent.parent
LISTED = re.compile(r"^- `(twoviews[\w.]*)`$", re.MULTILINE)
TOPIC = re.compile(r"\[([^]]+)\]\(\.\./(src/[\w/]+\.py)\)")
ARGUMENT = re.compile(r"^([a-z_*]\w*(?:, \w+)*) ?: ", re.MULTILINE)


def on_files(files: Any, config: Any) -> None:
    pages = {
        "index.md": (ROOT / "README.md")
        .read_text("utf-8")
        .replace("(docs/", "(")
        .replace("(CONTRIBUTING", "(contributing")
        .replace("(CHANGELOG", "(changelog"),
        "changelog.md": (ROOT / "CHANGELOG.md").read_text("utf-8"),
        "contributing.md": (ROOT / "CONTRIBUTING.md").read_text("utf-8"),
        "LICENSE": (ROOT / "LICENSE").read_text("utf-8"),
        "code.css": HtmlFormatter(style="friendly").get_style_defs(".codehilite"),
    }
    for title, names in groups((ROOT / "docs/api.md").read_text("utf-8")).items():
        pages[page_of(title)] = "\n\n".join([f"# {title}", "Part of the [API index](../api.md).", *map(entry, names)])
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == "api.md":
        pages = {name: page_of(title) for title, names in groups(markdown).items() for name in names}
        return LISTED.sub(lambda found: index_line(found[1], pages[found[1]]), markdown)
    if page.file.src_uri in ("methods.md", "files.md"):
        title = markdown.partition("\n")[0]
        return "\n\n".join([title, *(topic(*each) for each in TOPIC.findall(markdown))])
    if page.file.src_uri == "options.md":
        commands = typer.main.get_command(app).commands
        opening, heading, settings = markdown.partition("\n## ")
        return "\n\n".join(
            [opening, *(options(*each) for each in commands.items()), heading + settings, method_options()]
        )
    return markdown


def topic(title: str, path: str) -> str:
    """A section of a reference page: the docstring of the module at that path."""
    docstring = ast.get_docstring(ast.parse((ROOT / path).read_text("utf-8")))
    return f"## {title}\n\n{prose(docstring)}"


def groups(index: str) -> dict[str, list[str]]:
    return {section.partition("\n")[0]: LISTED.findall(section) for section in index.split("\n## ")[1:]}


def page_of(title: str) -> str:
    return f"api/{slugify(title, '-')}.md"


def short(name: str) -> str:
    return name.removeprefix("twoviews.")


def described(value: Any) -> str:
    """Its own docstring. A constant has none, and a dataclass without one is given its signature."""
    text = inspect.cleandoc(value.__doc__ or "") if callable(value) or inspect.ismodule(value) else ""
    return "" if text.startswith(f"{getattr(value, '__name__', '')}(") else text


def index_line(name: str, page: str) -> str:
    summary = " ".join(described(pkgutil.resolve_name(name)).partition("\n\n")[0].split())
    return f"- [`{short(name)}`]({page}#{slugify(short(name), '-')}){': ' * bool(summary)}{summary}"


def entry(name: str) -> str:
    value = pkgutil.resolve_name(name)
    parts = [f"## `{short(name)}`"]
    if dataclasses.is_dataclass(value):
        parts.append(code(f"class {name}:\n{fields(value)}"))
    elif callable(value):
        parts.append(code(name + signature(value)))
    elif not inspect.ismodule(value):
        parts.append(code(f"{name} = {value!r}"))
    parts.append(prose(described(value)))
    for own, member in members(value).items() if inspect.isclass(value) else ():
        call = signature(member) if callable(member) else ""
        parts += [
            f"### `{value.__name__}.{own}`",
            code(own + call) * bool(call),
            prose(inspect.cleandoc(member.__doc__ or "")),
        ]
    return "\n\n".join(parts)


def members(kind: type) -> dict[str, Any]:
    """The public methods and properties that twoviews defines for the class or its bases."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("twoviews")]
    names = dict.fromkeys(name for base in bases for name in vars(base) if not name.startswith("_"))
    found = {name: getattr(kind, name, None) for name in names if not re.fullmatch(r"set_\w+_request", name)}
    properties = (property, functools.cached_property)
    return {name: it for name, it in found.items() if inspect.isroutine(it) or isinstance(it, properties)}


def signature(value: Any) -> str:
    if inspect.isclass(value) and issubclass(value, Exception):
        return "(message)"
    taken = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in taken]))
    return re.sub(r"<function .*? at \w+>", "...", text)


def fields(kind: type) -> str:
    """A dataclass's public fields as its source has them, since their comments describe them."""
    source = textwrap.dedent(inspect.getsource(kind))
    declared = [node for node in ast.parse(source).body[0].body if isinstance(node, ast.AnnAssign)]
    public = [node for node in declared if not node.target.id.startswith("_")]
    return "\n".join(line for node in public for line in source.splitlines()[node.lineno - 1 : node.end_lineno])


def code(text: str, language: str = "python") -> str:
    return f"```{language}\n{text}\n```"


def prose(docstring: str) -> str:
    """A docstring as Markdown: its sections get titles, `name : text` becomes a list, and examples become code."""
    text = re.sub(r"^(\w+)\n-{3,}\n", r"**\1**\n\n", docstring, flags=re.MULTILINE)
    paragraphs = []
    for paragraph in re.sub(r"^(?=>>> )", "\n", text, count=1, flags=re.MULTILINE).split("\n\n"):
        if paragraph.lstrip().startswith(">>> "):
            paragraph = code(paragraph.strip(), "pycon")
        elif re.fullmatch(r"`twoviews [^`]*`", paragraph):
            paragraph = code(paragraph.strip("`"), "sh")
        elif len(ARGUMENT.findall(paragraph)) > 1:
            paragraph = re.sub(r"(?<=[\w\"])\n +(?=[A-Z][a-z]* )", ". ", paragraph)  # a type, and its text below it
            paragraph = re.sub(r"\n +", " ", ARGUMENT.sub(r"- `\1`: ", paragraph))
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def method_options() -> str:
    rows = [
        [f"`{name}`", ", ".join(f"`{key}={json.dumps(value)}`" for key, value in defaults.items())]
        for name in NAMES
        if (defaults := find_method(name).options())
    ]
    return table(["Method", "Its options, with the values of the `fast` preset"], rows)


def options(name: str, command: Any) -> str:
    panels: dict[str | None, list[list[str]]] = {}
    for each in command.params:
        words = each.name.upper()
        if each.param_type_name == "option":
            words = f"{', '.join([*each.opts, *each.secondary_opts])} {each.metavar or ''}".strip()
        meaning = (each.help or "").replace("<", "&lt;").replace("|", "&#124;")
        panels.setdefault(each.rich_help_panel, []).append([f"`{words}`", meaning])
    tables = [table([panel or "Option", "Meaning"], rows) for panel, rows in panels.items()]
    return "\n\n".join([f"## `twoviews {name}`", prose(inspect.cleandoc(command.help)), *tables])
