"""The template language: Jinja2 with Python's operator precedence, arbitrary variable names and no comments.

A name that is no identifier, such as `T:scale`, is replaced by an alias before Jinja2 reads the template. It is found
between backticks, or bare if it is among `literal_names`.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

import jinja2
import jinja2.meta
import jinja2.parser
import jinja2.visitor
from jinja2 import nodes

ALIAS_PREFIX = "_hpcuq_name_"
LINE_END = re.compile(r"\r\n|\r|\n")
STRING_LITERAL = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
RAW_BLOCK = r"\{%[-+]?\s*raw\s*-?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}"
ARITHMETIC_NODES = (nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Mod, nodes.Pow)
# Jinja2 applies these to the last operand of `a * b | filter`, although they suit the whole expression as well.
AMBIGUOUS_FILTERS = {"width", "int", "round", "abs", "string"}


@dataclass(frozen=True)
class ParsedTemplate:
    """`differs_from_jinja` is whether Jinja2's own parser, which release 0.1.0 used, gives it another meaning."""

    tree: nodes.Template
    variable_names: frozenset[str]
    differs_from_jinja: bool


def parse_template(environment: jinja2.Environment, template: str, literal_names: Collection[str]) -> ParsedTemplate:
    """Parse a template, or raise `jinja2.TemplateSyntaxError`."""
    source, has_leading_minus = _rewrite_tags(template, literal_names)
    parser = _ExpressionParser(environment, source)
    tree = parser.parse()
    parser.check_filter_operands(tree)
    _restore_line_ends(tree, template)
    has_comment = any("{#" in node.data for node in tree.find_all(nodes.TemplateData))
    tree = _OperatorReplacer().visit(tree)
    tree.set_environment(environment)
    return ParsedTemplate(
        tree=tree,
        variable_names=frozenset(map(_decode_alias, jinja2.meta.find_undeclared_variables(tree))),
        differs_from_jinja=(
            has_leading_minus
            or parser.has_regrouped_power
            or (has_comment and "{#" in re.sub(RAW_BLOCK, "", template, flags=re.DOTALL))
        ),
    )


def is_plain_name(name: str) -> bool:
    """Whether Jinja2 reads `name` as a variable of that name."""
    return name.isidentifier() and name.lower() not in ("true", "false", "none") and name not in ("not", "self")


def encode_alias(name: str) -> str:
    return name if is_plain_name(name) else ALIAS_PREFIX + name.encode().hex()


def _decode_alias(alias: str) -> str:
    return bytes.fromhex(alias.removeprefix(ALIAS_PREFIX)).decode() if alias.startswith(ALIAS_PREFIX) else alias


def _rewrite_tags(template: str, literal_names: Collection[str]) -> tuple[str, bool]:
    """Substitute aliases, and separate the sign in `{{-x}}`. Return the result, and whether it had such a sign."""
    bare_names = "|".join(map(re.escape, sorted(literal_names, key=len, reverse=True))) or "(?!)"
    token = rf"(?<![\w.])(?:{bare_names})(?!\w)|`[^`\r\n]+`|{STRING_LITERAL}"
    tag = rf"{RAW_BLOCK}|(?P<tag>\{{\{{(?>{token}|.)*?\}}\}}|\{{%(?>{token}|.)*?%\}})"
    has_leading_minus = False

    def replace_token(match: re.Match[str]) -> str:
        if match[0] in literal_names:
            return f" {encode_alias(match[0])} "
        return f" {encode_alias(match[0][1:-1])} " if match[0].startswith("`") else match[0]

    def replace_tag(match: re.Match[str]) -> str:
        nonlocal has_leading_minus
        text = match[0]
        if not match["tag"]:
            return text
        if text.startswith("{{-") and not text.endswith("-}}"):
            if text[3].isspace():
                raise jinja2.TemplateSyntaxError(
                    "`{{- ` could be a minus sign or could strip white space. Write {{ -x }} or {{- x -}}",
                    lineno=len(LINE_END.findall(template, 0, match.start())) + 1,
                )
            has_leading_minus = True
            text = "{{ " + text[2:]
        return re.sub(token, replace_token, text, flags=re.DOTALL)

    source = re.sub(tag, replace_tag, template, flags=re.DOTALL)
    return source, has_leading_minus


def _restore_line_ends(tree: nodes.Template, template: str) -> None:
    """Undo the lexer's conversion of every line end to LF."""
    if "\r" not in template:
        return
    line_ends = LINE_END.findall(template)
    for node in tree.find_all(nodes.TemplateData):
        *lines, last_line = node.data.split("\n")
        node_line_ends = line_ends[node.lineno - 1 : node.lineno - 1 + len(lines)]
        node.data = "".join(line + line_end for line, line_end in zip(lines, node_line_ends)) + last_line


class _ExpressionParser(jinja2.parser.Parser):
    """As in Python and Fortran, `**` groups from the right and binds more tightly than a sign on its left."""

    def __init__(self, environment: jinja2.Environment, source: str) -> None:
        super().__init__(environment, source)
        self.has_regrouped_power = False
        self._primaries: dict[int, nodes.Expr] = {}  # by id; an operation is among them if it is in parentheses

    def parse_primary(self, with_namespace: bool = False) -> nodes.Expr:
        node = super().parse_primary(with_namespace)
        self._primaries[id(node)] = node
        return node

    def parse_pow(self) -> nodes.Expr:
        base = self.parse_unary()
        if not self.stream.skip_if("pow"):
            return base
        exponent = self.parse_pow()
        if any(isinstance(node, nodes.Pow) for node in self._list_signed_operands(exponent)):
            self.has_regrouped_power = True
        return self._build_power(base, exponent)

    def check_filter_operands(self, tree: nodes.Template) -> None:
        for operation in tree.find_all(ARITHMETIC_NODES):
            operand: nodes.Expr | None = operation.right
            while isinstance(operand, nodes.Filter | nodes.Neg | nodes.Pos) and id(operand) not in self._primaries:
                if isinstance(operand, nodes.Filter) and operand.name in AMBIGUOUS_FILTERS:
                    self.fail(
                        f"`| {operand.name}` would apply only to the operand after `{operation.operator}`. Add "
                        f"parentheses, as in (a {operation.operator} b) | {operand.name}",
                        operand.lineno,
                    )
                operand = operand.node

    def _build_power(self, base: nodes.Expr, exponent: nodes.Expr) -> nodes.Expr:
        if not isinstance(base, nodes.Neg | nodes.Pos) or id(base) in self._primaries:
            return nodes.Pow(base, exponent, lineno=base.lineno)
        is_odd_power = isinstance(exponent, nodes.Const) and isinstance(exponent.value, int) and exponent.value % 2
        if isinstance(base, nodes.Neg) and not is_odd_power:
            self.has_regrouped_power = True
        return type(base)(self._build_power(base.node, exponent), lineno=base.lineno)

    def _list_signed_operands(self, node: nodes.Expr) -> list[nodes.Expr]:
        """Return `node` and the operands of its leading signs, as far as they are outside parentheses."""
        if id(node) in self._primaries:
            return []
        return [node, *self._list_signed_operands(node.node)] if isinstance(node, nodes.Neg | nodes.Pos) else [node]


class _OperatorReplacer(jinja2.visitor.NodeTransformer):
    """Replaces `*` and `**` by the filters `multiply` and `power`, which refuse text and complex results."""

    def visit_Mul(self, node: nodes.Mul) -> nodes.Node:
        self.generic_visit(node)
        for operand in (node.left, node.right):
            if isinstance(operand, nodes.List) or (isinstance(operand, nodes.Const) and isinstance(operand.value, str)):
                return node  # deliberate repetition, as in "-" * 72
        return nodes.Filter(node.left, "multiply", [node.right], [], None, None, lineno=node.lineno)

    def visit_Pow(self, node: nodes.Pow) -> nodes.Node:
        self.generic_visit(node)
        return nodes.Filter(node.left, "power", [node.right], [], None, None, lineno=node.lineno)
