"""Run the user's SELECT on a host's database, read-only, choosing columns and rows from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from refresher.errors import RefresherError
from refresher.integration.column_parsers import LONGEST_PATH
from refresher.integration.database import HostDatabase, Untyped, literal_sql, untyped
from refresher.settings import Query
from refresher.store.transactions import Row

Column = sa.ColumnElement[Any]

NULL: Column = sa.null()
TRUE: Column = sa.literal_column("1")
SIZE_FUNCTIONS = {"sqlite": "LENGTH", "oracle": "LENGTH", "mssql": "DATALENGTH"}


class ByteLength(sa.sql.functions.FunctionElement[Any]):
    inherit_cache = True


@compiles(ByteLength)
def _byte_length(element: ByteLength, compiler: Any, **options: Any) -> str:
    name = SIZE_FUNCTIONS.get(compiler.dialect.name, "OCTET_LENGTH")
    return f"{name}({compiler.process(element.clauses, **options)})"


class HostSelect:
    def __init__(self, section: str, config: Query, required: Sequence[str], home: Path) -> None:
        self._host = HostDatabase(config.url, config.timeout_seconds)
        self.photo_root = config.photo_root or home
        # On lines of its own, in case it ends with a comment.
        text = sa.text(f"\n{literal_sql(config.query)}\n")
        empty = sa.select(sa.text("*")).select_from(text.columns().subquery("q")).where(sa.false())
        names = self._host.run(lambda connection: list(connection.execute(empty).keys()))
        self._from = text.columns(*map(sa.column, dict.fromkeys(names))).subquery("q")
        self._columns = {column.name.lower(): column for column in self._from.c}
        if missing := [name for name in required if name not in self._columns]:
            raise RefresherError(
                f"the [{section}] query returns no {', '.join(missing)} column; "
                f"name it with AS. It returns {', '.join(names)}"
            )

    def has(self, name: str) -> bool:
        return name in self._columns

    def column(self, name: str, otherwise: Column = NULL) -> Column:
        return self._columns.get(name, otherwise)

    def photo_size_and_path(self) -> list[Column]:
        """Enough to notice most changes of photo without fetching one."""
        size = ByteLength(photo := self.column("photo"))
        return [size, sa.case((size <= sa.literal_column(str(LONGEST_PATH)), photo))]

    def lowest(self, column: Column) -> object:
        return self.rows([sa.func.min(column)])[0][0]

    def rows(self, columns: Sequence[Column], *where: Column, bulk: bool = False) -> Sequence[Row]:
        named = [column.label(f"c{number}") for number, column in enumerate(columns)]
        query = sa.select(*named).select_from(self._from).where(*where)
        return self._host.run(lambda connection: connection.execute(query).all(), bulk=bulk)


def among(column: Column, values: Sequence[object]) -> Column:
    return column.in_(sa.bindparam(None, values, Untyped(), expanding=True))


def at_least(column: Column, value: object) -> Column:
    return column >= untyped(value)
