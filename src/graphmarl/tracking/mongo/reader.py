"""Reading runs from the database, ours or any that Sacred wrote."""

import functools
from typing import Any

from graphmarl.tracking.curves import Curve
from graphmarl.tracking.mongo.connection import Database, translate_database_errors
from graphmarl.tracking.pymarl_import import parse_sacred_curves


class DatabaseRun:
    """A StoredRun, with the record that it had when it was listed."""

    def __init__(self, database: Database, record: dict[str, Any]) -> None:
        self._database, self.record = database, record
        self.id: int = record["_id"]
        self.config: dict[str, Any] = record.get("config", {})

    @functools.cached_property
    def metrics(self) -> dict[str, Curve]:
        curves: dict[str, Curve] = {}
        with translate_database_errors():
            documents = list(self._database.metrics.find({"run_id": self.id}))
        for document in sorted(documents, key=lambda document: document.get("part", 1)):
            curve = curves.setdefault(
                document.get("metric") or document["name"], Curve(steps=[], values=[], timestamps=[])
            )
            curve["steps"] += document["steps"]
            curve["values"] += document["values"]
            curve["timestamps"] += [time.isoformat() for time in document["timestamps"]]
        return curves or parse_sacred_curves({}, self.record.get("info") or {})


@translate_database_errors()
def list_database_runs(database: Database) -> list[DatabaseRun]:
    return [DatabaseRun(database, record) for record in database.runs.find({}, {"captured_out": False}).sort("_id")]
