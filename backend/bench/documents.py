"""Reads plans and testbed files, as people save them, and says where one is wrong."""

import difflib
import logging
import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from backend.bench.errors import UserError

MAX_DOCUMENT_BYTES = 200_000
MAX_VALUES = 20_000
MAX_PROBLEMS_SHOWN = 8
# Latin-1 takes any bytes, so Beautiful Soup never comes to guess, which garbles short files.
_ENCODINGS = ("utf-8", "windows-1252", "latin-1")
# It warns of characters that it has replaced whenever a file is empty.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)
_CODE_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)
_INTEGER = re.compile(r"[-+]?\d(_?\d){0,30}")
_DECIMAL = re.compile(r"[-+]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][-+]?\d{1,2})?$")
# Each of PyYAML's complaints that a slip of the hand brings about, and what to do about it.
_SYNTAX_CURES = {
    "'\\t'": "a tab; indent with spaces",
    "mapping values are not allowed": (
        "a ':' is out of place. Check the indentation and the space after the ':' on the line above, "
        "and put text that holds ': ' in quotes"
    ),
    "could not find expected ':'": "expected 'name: value', with a space after the ':'",
    "expected <block end>": "this does not fit the lines above. Check its indentation and its quotes",
    "another document": "a second document starts here. Keep one in each file",
    "unknown escape character": "a backslash in double quotes. Use single quotes",
}
# By pydantic's name for the problem, where its own text is a programmer's.
_PLAIN_WORDS = {
    "bool_parsing": "should be a valid boolean (true or false, on or off)",
    "bool_type": "should be a valid boolean (true or false, on or off)",
    "float_parsing": "should be a number without a unit",
    "list_type": "should be a list in brackets, such as [a, b]",
    "dict_type": "should hold settings of the form 'name: value'",
}

SchemaT = TypeVar("SchemaT", bound=BaseModel)


class _Spelt:
    """A number that keeps its spelling where text is wanted: the name 24.10 is not 24.1, nor 007 7."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _SpeltInt(_Spelt, int):
    pass


class _SpeltFloat(_Spelt, float):
    pass


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where YAML's own rule would silently drop the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_text(self, node: yaml.ScalarNode) -> str:
        """JSON escapes a character beyond U+FFFF as two halves, which YAML leaves apart."""
        halves = self.construct_scalar(node).encode("utf-16", "surrogatepass")
        return halves.decode("utf-16", "surrogatepass")

    def construct_number(self, node: yaml.ScalarNode) -> int | float | str:
        """Decimal only: YAML 1.1 reads 010 as 8, and 1:30 as 90."""
        text = str(node.value)
        number: _SpeltInt | _SpeltFloat
        if _INTEGER.fullmatch(text):
            number = _SpeltInt(text)
        elif _DECIMAL.fullmatch(text):
            number = _SpeltFloat(text)
        else:
            return text
        number.spelling = text
        return number

    def construct_switch(self, node: yaml.ScalarNode) -> bool | str:
        """As in YAML 1.2: `no` and `off` may be names. A setting that is a switch takes them as text too."""
        return {"true": True, "false": False}.get(node.value.lower(), str(node.value))


# YAML 1.1 takes 1e9 for text, though JSON and people take it for a number.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _DECIMAL, list("-+0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.construct_text)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.construct_switch)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: str(node.value))


def decode_with_encoding(data: bytes) -> tuple[str, str]:
    """The text, and the encoding that its byte order mark names, or else the first of `_ENCODINGS` that fits."""
    # It takes a tenth of a second to import, which only a file should cost.
    from bs4 import UnicodeDammit

    # It overlooks UTF-16's mark where nothing follows.
    decoded = UnicodeDammit(b"" if data in (b"\xff\xfe", b"\xfe\xff") else data, user_encodings=_ENCODINGS)
    return decoded.unicode_markup or "", decoded.original_encoding or _ENCODINGS[0]


def decode(data: bytes) -> str:
    return decode_with_encoding(data)[0]


def read_document(schema: type[SchemaT], source: bytes | str, what: str, **defaults: object) -> SchemaT:
    """Read YAML or JSON. `what` opens the error message: "The plan"."""
    if len(source) > MAX_DOCUMENT_BYTES:
        raise UserError(f"{what} is larger than {MAX_DOCUMENT_BYTES // 1000} kB. Is it the right file?")
    data = _load(decode(source) if isinstance(source, bytes) else source, what)
    if not isinstance(data, dict):
        found = "is empty" if data is None else "does not hold settings"
        raise UserError(f"{what} {found}: expected lines of the form 'name: value'.")
    return validate(schema, defaults | data, what)


def validate(schema: type[SchemaT], data: Mapping[str, object], what: str) -> SchemaT:
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        known = _field_names(schema)
        problems = [describe_problem(each, known) for each in error.errors()[:MAX_PROBLEMS_SHOWN]]
        raise UserError(f"{what} is not valid:\n" + "\n".join(f"- {each}" for each in problems)) from None


def describe_problem(problem: ErrorDetails, known_fields: Iterable[str] = ()) -> str:
    parts = [f"item {part + 1}" if isinstance(part, int) else part[:40] for part in problem["loc"]]
    text = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    text = _PLAIN_WORDS.get(problem["type"], re.sub(r"^(?:List|Value) | after validation", "", text))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(parts[-1].lower(), list(known_fields), n=1)
        text = "is not a known setting" + (
            f". Did you mean {close[0]!r}?" if close and close != parts[-1:] else ""
        )
    elif problem["type"] in ("missing", "model_type"):
        text = "is missing" if problem["type"] == "missing" else _PLAIN_WORDS["dict_type"]
    elif problem["input"] is None:
        text = "has no value. Write one after the ':'"
    elif problem["type"] != "value_error" and not isinstance(problem["input"], dict | list):
        text += f", not {repr(problem['input'])[:40]}"
        if problem["type"] in ("int_type", "int_parsing") and re.match(r"\s*\d", str(problem["input"])):
            text += ". Write digits alone, without quotes, separators or a unit"
    return f"{', '.join(parts)}: {text}" if parts else text


def suggest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def _field_names(schema: type[BaseModel]) -> set[str]:
    whole = schema.model_json_schema()
    return {name for part in [whole, *whole.get("$defs", {}).values()] for name in part.get("properties", {})}


def _load(text: str, what: str) -> object:
    # What copying from a web page or a word processor leaves behind.
    text = text.replace("\r\n", "\n").replace("\u00a0", " ").replace("\u200b", "").lstrip("\ufeff")
    text = _CODE_FENCE.sub("", text).rstrip("\x1a")
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")
    text = re.sub(r"[ \t]+$", "", text, flags=re.MULTILINE)
    try:
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise UserError(f"{what} is not valid YAML: {_describe_syntax(error, text)}.") from None
    except (yaml.YAMLError, ValueError, LookupError, TypeError):
        raise UserError(f"{what} is not readable as YAML text. Save it as plain text in UTF-8.") from None
    except RecursionError:
        raise UserError(f"{what} is nested too deeply.") from None
    _check_expanded_size(data, what)
    return data


def _describe_syntax(error: yaml.MarkedYAMLError, text: str) -> str:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.lstrip().startswith("//"):
            return f"line {number}: a comment starts with '#', not with '//'"
    problem, context = str(error.problem), str(error.context)
    cause = next((cure for sign, cure in _SYNTAX_CURES.items() if sign in problem), None)
    mark = error.problem_mark
    # These are noticed only on a later line than the one that is wrong.
    if "simple key" in context:
        mark = error.context_mark
    elif cause is None and problem.startswith(("expected ','", "found unexpected end")):
        mark, cause = error.context_mark, "a bracket or a quote is not closed, or a ',' is missing"
    return f"line {mark.line + 1 if mark else 1}: {cause or problem}"


def _check_expanded_size(data: object, what: str) -> None:
    """Aliases let a small file stand for a huge or endless one."""
    pending, count = [data], 0
    while pending:
        value = pending.pop()
        children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        count += len(children)
        if count > MAX_VALUES:
            raise UserError(f"{what} holds more than {MAX_VALUES} values.")
        pending.extend(children)
