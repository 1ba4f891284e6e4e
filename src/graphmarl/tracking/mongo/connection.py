"""Opening the database. A URL may hold a password, so no error message includes it or pymongo's message."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any

import pymongo
from bson.errors import BSONError
from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from graphmarl.errors import ConfigError, GraphMarlError

URL_VARIABLE = "GRAPHMARL_MONGO_URL"
DEFAULT_DATABASE = "sacred"
_SACRED_URL_PATTERN = re.compile(r"(?P<server>[\w.-]+:\d+)?(?:(?(server):)(?P<database>[\w-]+))?")
_URL_HELP = (
    "mongodb://host:port/database, with any user:password@ before the host and the password percent-encoded, "
    "or [host:port:]database"
)

Database = pymongo.database.Database[dict[str, Any]]


class DatabaseError(GraphMarlError):
    """The database is unreachable, or rejected an operation."""


def resolve_mongo_url(url: str | None) -> str:
    """`url`, or if that is None the value of GRAPHMARL_MONGO_URL. Empty if there is neither."""
    return (os.environ.get(URL_VARIABLE, "") if url is None else url).strip()


def open_database(url: str) -> Database:
    """Validate `url`. Nothing is sent until the database is used."""
    if not url:
        raise ConfigError(f"No database is named. Set {URL_VARIABLE}, or pass -m, as {_URL_HELP}.")
    if short_form := _SACRED_URL_PATTERN.fullmatch(url):
        url = f"mongodb://{short_form['server'] or 'localhost'}/{short_form['database'] or ''}"
    # After an unescaped / or ? in a password, pymongo would parse the start of the password as a port.
    if re.fullmatch(r"mongodb(\+srv)?://[^/?]+(/[^?@]*)?(\?(\w+=.*)?)?", url):
        with contextlib.suppress(PyMongoError, ValueError, TypeError, Warning), warnings.catch_warnings(action="error"):
            timeouts = {"serverSelectionTimeoutMS": 2000, "connectTimeoutMS": 2000, "socketTimeoutMS": 30_000}
            defaults: dict[str, Any] = {key: value for key, value in timeouts.items() if key.lower() not in url.lower()}
            return pymongo.MongoClient(url, connect=False, **defaults).get_default_database(DEFAULT_DATABASE)
    raise ConfigError(f"The MongoDB address cannot be read. Write {_URL_HELP}.")


@contextlib.contextmanager
def translate_database_errors() -> Iterator[None]:
    try:
        yield
    except ConnectionFailure:
        raise DatabaseError("MongoDB cannot be reached.") from None
    except OperationFailure as error:
        raise DatabaseError(
            f"MongoDB refused the operation: {(error.details or {}).get('codeName', error.code)}."
        ) from None
    except (PyMongoError, BSONError, OverflowError) as error:
        raise DatabaseError(f"MongoDB could not be used: {type(error).__name__}.") from None
